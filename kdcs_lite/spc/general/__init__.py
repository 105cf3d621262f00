"""One network for any camera and scene."""
