from tiletune.checks.interpreter import mend


def interpret(kernel, grid, arguments):
    mend()
    kernel[grid if isinstance(grid, tuple) else (grid,)](*arguments)
