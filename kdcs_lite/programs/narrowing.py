"""Leaving out the columns of a matrix product that nothing reads.

The reverse of `concatenate([a, b], 1) @ W` computes g Wᵀ and slices it, even if a is a constant.
"""

import operator
from collections import defaultdict

from ..recording import Call, Recording, leaves


def narrowed(recording: Recording) -> Recording:
    """The same recording, where (a @ b)[:, i:j] has become a @ b[:, i:j]. Its calls are changed."""
    users = defaultdict(list)
    for call in recording.calls:
        for parent in call.parents:
            users[parent].append(call)
    results, calls = set(leaves(recording.result)), []
    for call in recording.calls:
        if call.name == "matmul" and len(call.shape) == 2 and call not in results:
            spans = [_columns(user, call.shape[1]) for user in users[call]]
            b = call.args[1]
            if all(spans) and isinstance(b, Call) and len(b.shape) == 2:
                calls.append(_narrow(call, users[call], spans))
        calls.append(call)
    return Recording(recording.inputs, calls, recording.result)


def _columns(user: Call, width: int) -> range:
    """The columns that x[:, i:j] reads. Empty for any other call."""
    match user.name, user.args:
        case "getitem", (_, (slice() as rows, slice(step=None) as columns) as index):
            if rows == slice(None) and isinstance(index, tuple):
                return range(width)[columns]
    return range(0)


def _narrow(product: Call, users: list[Call], spans: list[range]) -> Call:
    """Change the product and its users, and return the call that slices its right-hand matrix."""
    (a, b), first, last = product.args, min(s.start for s in spans), max(s.stop for s in spans)
    index, shape = (slice(None), slice(first, last)), (b.shape[0], last - first)
    part = Call("getitem", operator.getitem, (b, index), {}, shape, b.dtype, (b,))
    product.args, product.shape = (a, part), (product.shape[0], last - first)
    product.parents = tuple(arg for arg in product.args if isinstance(arg, Call))
    for user, span in zip(users, spans, strict=True):
        user.args = product, (slice(None), slice(span.start - first, span.stop - first))
    return part
