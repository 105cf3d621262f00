"""Write docs/commands.md and docs/api.md from the parser and the docstrings."""

import argparse
import dataclasses
import importlib
import inspect
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter
from pathlib import Path

from kdcs_lite.cli.main import build_parser

DOCS = Path(__file__).resolve().parent.parent / "docs"
# The public API. A name with a dot is a method.
API = {
    "": "set_threads thread_count InputError MisfitError",
    "spc": """Camera Camera.from_family
        Camera.hadamard Camera.of Camera.simulated Camera.read Camera.gain_from_white
        Camera.save Camera.load frames write_patterns Layout prepare_readings Readings reconstruct
        correct_faults Faults Faults.apply Faults.undo
        calibrate calibration_report train Recipe Architecture Model Model.reconstruct Model.save
        Model.load Live Live.add Live.picture score trust_figure GeneralModel general.solve
        general.error_bounds design PatternDesign""",
    "mimo": """detect Detection Constellation Constellation.of Constellation.modulate
        Link rayleigh measured_channels error_rates Point
        save_error_rates train Recipe EP DetNet Model Model.save Model.load calibrate Radio
        Radio.random Radio.antennas Radio.save Radio.load Recording simulate estimate_channel
        ChannelEstimate""",
    "design": """fit Design Design.matrix Design.recover Design.save Design.load make_decoder Task
        draw_matrix uniform proportional iterative best_allocation L1 L1.in_basis
        learn SpikeSlab SpikeSlab.fit
        Gaussian Gaussian.fit LatentSearch train_vae train_l1_autoencoder""",
    "experiments": "Job run save_arrays load_arrays Study camera_study calibration_study "
    "detector_study design_study",
    "export": "to_c Export to_onnx Onnx Function general linear detector decoder rounded"
    " camera_loss detector_loss output_loss",
    "operators": """Operator Operator.forward Operator.adjoint fwht Hadamard hadamard_rows
        Family Family.first Fourier Cosine SMatrix s_sequence Scrambled Blocks Dense
        as_operator Basis Blur Product with_fixed_error Noise adjoint_error""",
    "solvers": "linear_inverse regularised basis_pursuit lasso lmmse_gain conjugate_gradients",
    "programs": "Replay Replay.rows Replay.total",
    "nn": """relu constant conv_stack conv3x3 dense dense_stack frozen batch_norm
        NormalEquations he_normal value_and_grad Adam Soap Schedule""",
    "unrolled": """fit Network Stage Source Simulated Recorded Recipe Model Model.estimate
        Model.stages Model.save Model.load Input""",
    "training": "train Settings shuffled Stage Distillation distillation_loss",
    "files": """contents Table Table.numbers Variable read Selection read_array write_array
        read_scenes read_images write_pictures wavelengths_in colour_view follow digest""",
    "images": "as_images to_signals",
    "metrics": "psnr ssim",
    "datasets": "mnist_sample load_mnist power_law_sparse",
}
API_HEAD = """# API reference

These names are public, with `spc.PRESETS`, `mimo.PRESETS`, `design.METHODS` and
`training.SOFT_TARGETS`. Any other may change. `help()` on a name explains each argument, and
[Library](library.md) has examples. `python scripts/reference.py` writes this page.
"""
COMMANDS_HEAD = """# Command reference

Every command takes `--threads N` and `--help`. The status is 0, 2 for input that cannot be used, or
130 after an interruption. [Files](files.md) has the formats. `python scripts/reference.py` writes
this page.
"""


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def _call(thing: object) -> str:
    """Its parameters, with the optional ones in brackets."""
    if isinstance(thing, type) and (inspect.isabstract(thing) or issubclass(thing, Exception)):
        return ""
    needed, optional = [], []
    for p in inspect.signature(
        getattr(thing, "fun", thing)
    ).parameters.values():  # under a primitive
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        if p.name != "self":
            (needed if p.default is p.empty and stars != "**" else optional).append(stars + p.name)
    needed += [f"[{', '.join(optional)}]"] * bool(optional)
    return f"({', '.join(needed)})"


def _sections(docstring: str) -> tuple[str, dict[str, list[str]]]:
    """A numpydoc docstring's opening text, and each section's entries without their prose."""
    opening, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.MULTILINE)
    entries = [re.findall(r"^\S.*", part, re.MULTILINE) for part in parts[1::2]]
    return opening.strip(), dict(zip(parts[::2], entries, strict=True))


def _shapes(entries: list[str]) -> list[str]:
    """`x` (m, n) for each entry `x : array_like, (m, n)`. Entries with no shape are left out."""
    found = (re.fullmatch(r"(.+?) : [^{(]*?,? ?(?<!of )(\(.*\)).*", entry) for entry in entries)
    return [f"`{match[1]}` {match[2]}" for match in found if match]


def _summary(name: str, thing: object) -> str:
    """The first paragraph; below it, the shapes of the arrays that it takes, and what it gives."""
    text = inspect.getdoc(thing) or ""
    if not text or (dataclasses.is_dataclass(thing) and text.startswith(f"{name}(")):
        raise ValueError(f"{name} has no docstring")
    opening, sections = _sections(text)
    first, *rest = opening.split("\n\n")
    # A paragraph that does not end its sentence leads into a formula.
    summary = first if first.endswith(".") or not rest else f"{first} `{rest[0].strip()}`"
    takes = _shapes(sections.get("Parameters", []) + sections.get("Attributes", []))
    gives = [
        re.sub(r"^(.+?) : (.*)", r"`\1`: \2", entry).replace("ndarray", "array")
        for entry in sections.get("Returns", []) + sections.get("Yields", [])
    ]
    shapes = " ".join(["; ".join(takes), f"→ {'; '.join(gives)}" * bool(gives)]).strip()
    return _cell(summary + f"<br>{shapes}" * bool(shapes))


def api() -> str:
    lines = [API_HEAD]
    for module, names in API.items():
        home = importlib.import_module(f"kdcs_lite.{module}".rstrip("."))
        lines += [f"## `{home.__name__}`\n", "| Name, with [optional] arguments | |", "|---|---|"]
        for name in names.split():
            thing = attrgetter(name)(home)
            lines.append(f"| `{name}{_call(thing)}` | {_summary(name, thing)} |")
        lines.append("")
    return "\n".join(lines)


def _leaves(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    below = [a for a in parser._actions if isinstance(a, argparse._SubParsersAction)]
    if not below:
        yield parser
    for action in below:
        for child in action.choices.values():
            yield from _leaves(child)


def _rows(actions: list[argparse.Action], parser: argparse.ArgumentParser) -> str:
    rows = []
    for action in actions:
        if action.dest in ("help", "threads"):
            continue
        name = (action.option_strings or [action.metavar or action.dest.upper()])[0]
        if not action.help:
            raise ValueError(f"{parser.prog} {name} has no help")
        notes = ["required"] * bool(action.required and action.option_strings)
        notes += [", ".join(f"`{c}`" for c in action.choices)] if action.choices else []
        values = action.metavar or action.dest.upper()
        if action.option_strings and action.nargs != 0:
            name += f" {values if isinstance(values, str) else ' '.join(values)}"
        name += " ..." * (action.nargs in ("*", "+"))
        rows.append(f"| `{name}` | {_cell(action.help)} | {'; '.join(notes)} |\n")
    return "| Option | Meaning | |\n|---|---|---|\n" + "".join(rows) if rows else ""


def commands() -> str:
    """Groups of options that several commands share stand once, at the end."""
    groups = {}
    for parser in _leaves(build_parser()):
        positional, plain, *named = parser._action_groups
        groups[parser] = [("", _rows(positional._group_actions + plain._group_actions, parser))]
        groups[parser] += [(g.title, _rows(g._group_actions, parser)) for g in named]
    shared = [group for group, count in Counter(chain(*groups.values())).items() if count > 1]
    parts = [COMMANDS_HEAD]
    for parser, own in groups.items():
        parts.append(f"## `{parser.prog}`\n\n{inspect.cleandoc(parser.description)}\n")
        parts += [
            f"{t.capitalize()}:\n\n" * bool(t) + rows for t, rows in own if (t, rows) not in shared
        ]
        for one_of in parser._mutually_exclusive_groups:
            names = ", ".join(f"`{a.option_strings[0]}`" for a in one_of._group_actions)
            parts.append(f"Give {'exactly' if one_of.required else 'at most'} one of {names}.\n")
        if links := [f"[{t}](#{t.replace(' ', '-')})" for t, rows in own if (t, rows) in shared]:
            parts.append(f"It also takes the options for {' and '.join(links)}.\n")
    parts += [f"## {title.capitalize()}\n\n{rows}" for title, rows in shared]
    return "\n".join(parts)


PAGES = {"api.md": api, "commands.md": commands}

if __name__ == "__main__":
    for page, text in PAGES.items():
        (DOCS / page).write_text(text(), "utf-8")
