"""A plugin that gives a worker the state which a program would have set up."""

import stateful

stateful.start_up()
