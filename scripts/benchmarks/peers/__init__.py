"""The same networks under the engines that a user would try, in float32.

Each engine offers every setting that might be its fastest, and `measure.fastest` picks one.
"""
