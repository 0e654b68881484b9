"""A sign of life. Long jobs beat; a worker whose pulse stops is taken to hang."""

beats = 0


def beat() -> None:
    global beats
    beats += 1
