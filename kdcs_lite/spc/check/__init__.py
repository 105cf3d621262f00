"""Holding a camera's pictures against their readings.

light     what light cannot do: be negative, overload one reading, or sit in one corner
setups    whether another order or size of the patterns predicts held-out readings better
network   whether a trained model explains its readings, and else whether `blend` does better
verdict   the findings of all these as one `Fit`, or a refusal
"""
