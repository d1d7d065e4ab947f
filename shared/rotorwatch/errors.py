"""The three kinds of failure, named for what the caller should do."""


class BadInput(Exception):
    """Reject this input and continue. The message names the input, the cause and the remedy."""


class TryLater(Exception):
    """The input is valid, but it cannot be processed now."""


class Fatal(Exception):
    """Continuing would lose or corrupt data: stop until an operator has acted."""
