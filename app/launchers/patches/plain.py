"""The plain patch of one file: a table above each launcher, whose entries set the launcher's knobs.

Each knob is set where `knobs/rewriting.py` and `knobs/launching.py` set it while it was tuned.
"""

import ast
from collections.abc import Iterator, Mapping, Sequence

from ..knobs import sites
from .editing import OWN, Editor
from .lookup_text import Settings, chip_name_text, heuristics_text, look_up_text, table_text
from .plan import CHIP_NAME, LOOK_UP, SAVED, WITHOUT_HEURISTICS, Case, Choice, Route, Unwritable
from .reads import saved_tensors_in
from .spelling import INDENT, bracketed, fresh, literal

_OPTIONS = "options"


def patched(source: bytes, launchers: Mapping[int, Sequence[Case]]) -> bytes:
    """`launchers` are by the line of their `def`. Raises `Unwritable`."""
    editor = Editor(source)
    # An earlier patch may have brought them.
    chip_name, look_up, heuristics = (
        fresh(one, editor.names) for one in (CHIP_NAME, LOOK_UP, WITHOUT_HEURISTICS)
    )
    cases = [case for some in launchers.values() for case in some]
    targets = [one.target for case in cases for choice in case.choices for one in choice.routes.values()]
    top = editor.outermost(editor.function_at(min(launchers)))
    has_modules = any("sys.modules[" in term.text for case in cases for term in case.condition.terms)
    for module in ("functools", *["sys"] * has_modules, "torch"):
        editor.require(module, top)
    editor.before(top, chip_name_text(chip_name, {one.chip for one in cases}))
    editor.before(top, look_up_text(look_up))
    if any(WITHOUT_HEURISTICS in one for one in targets):
        editor.before(top, heuristics_text(heuristics))
    for line in sorted(launchers):
        _Launcher(editor, editor.function_at(line), launchers[line], heuristics).edit(chip_name, look_up)
    return editor.result()


class _Launcher:
    def __init__(
        self, editor: Editor, function: ast.FunctionDef, cases: Sequence[Case], heuristics: str
    ) -> None:
        self._editor, self._function, self._cases, self._heuristics = editor, function, cases, heuristics
        self._choices = [choice for case in cases for choice in case.choices]
        self._launches = sites.launches_in(function)
        self._edited = sorted({at for choice in self._choices for at in choice.routes})
        self._variables = list(dict.fromkeys(name for choice in self._choices for name in choice.variables))
        self._taken = {getattr(one, "id", None) or getattr(one, "arg", "") for one in ast.walk(function)}
        self._tuned = fresh("tuned", self._taken)

    def edit(self, chip_name: str, look_up: str) -> None:
        editor, function, conditions = self._editor, self._function, [one.condition for one in self._cases]
        if len({one.main for one in conditions}) > 1:
            raise Unwritable("its calls have their rows in different tensors")
        top = editor.outermost(function)
        owner = "" if top is function else getattr(top, "name", "")
        name = "_".join(["_tuned", *filter(None, (owner.strip("_").lower(), function.name.strip("_")))])
        editor.names.add(name := fresh(name, editor.names))
        inputs = list(dict.fromkeys(name for one in conditions for name in one.inputs))
        settings = [[self._settings(choice) for choice in case.choices] for case in self._cases]
        editor.before(top, table_text(name, inputs, self._cases, settings, chip_name))
        for ctx, saved in {one.unpacks for one in conditions if one.unpacks}:
            editor.at_start(function, [f"{saved} = {ctx}.{SAVED}"])
            for node in saved_tensors_in(function, ctx):
                editor.replace(node, saved)
        margin = function.body[0].col_offset
        editor.at_start(function, bracketed(f"{self._tuned} = {look_up}(", [name, *inputs], ")", 0, margin))
        for variable in self._variables:
            self._set_variable(variable)
        for at in self._edited:
            self._set_launch(at)

    def _settings(self, choice: Choice) -> Settings:
        """An option that the launch does not spell is in a dictionary of its own, which it unpacks."""
        found: dict[str, object] = dict(choice.variables)
        for at, route in choice.routes.items():
            spelt = {name: one for name, one in route.settings.items() if self._is_spelt(at, route, name)}
            found |= {self._key(at, name): one for name, one in spelt.items()}
            if options := {name: one for name, one in route.settings.items() if name not in spelt}:
                found[self._key(at, _OPTIONS)] = options
        return found

    def _key(self, at: int, name: str) -> str:
        if len(self._edited) == 1 and name not in self._variables:
            return name
        labels = [self._launches[one].label for one in self._edited]
        label = self._launches[at].label
        return f"{label}{f'_{self._edited.index(at) + 1}' * (labels.count(label) > 1)}.{name}"

    def _is_spelt(self, at: int, route: Route, name: str) -> bool:
        return name == sites.PROGRAMS or _argument(self._launches[at].call, route, name) is not None

    def _get(self, key: str, default: str) -> str:
        return f"{self._tuned}.get({literal(key)}, {default})"

    def _set_variable(self, name: str) -> None:
        editor, function = self._editor, self._function
        if name in _with_defaults(function):
            editor.at_start(function, [f"{name} = {self._get(name, name)}"])
            return
        variable = sites.variable(function, name)
        assert variable is not None
        if variable.is_outer:
            # Only this launcher sees it changed.
            editor.at_start(
                function, [f"{(ours := fresh(f'tuned_{name}', self._taken))} = {self._get(name, name)}"]
            )
            for node in (one for statement in function.body for one in _reads_of(statement, name)):
                if node not in variable.escapes:
                    editor.replace(node, ours)
            return
        own = fresh(f"untuned_{name}", self._taken)
        for node in variable.escapes:
            editor.replace(node, own)
        lines = [*[f"{own} = {name}"] * bool(variable.escapes), f"{name} = {self._get(name, name)}"]
        is_parameter = name in sites.parameters_of(function)
        for after in variable.after:
            if after is None:
                editor.at_start(function, lines)
            elif is_parameter or any(_always_sets(one, name) for one in _up_to(function, after)):
                editor.after(after, lines)
            elif variable.escapes:
                guarded = [INDENT + one for one in lines]
                editor.after(after, ["try:", *guarded, "except UnboundLocalError:", f"{INDENT}pass"])
            else:
                key = literal(name)
                editor.after(after, [f"if {key} in {self._tuned}:", f"{INDENT}{name} = {self._tuned}[{key}]"])

    def _set_launch(self, at: int) -> None:
        launch, routes = self._launches[at], [one.routes[at] for one in self._choices if at in one.routes]
        given = {name: route for route in routes for name in route.settings}
        for name, route in given.items():
            if name == sites.PROGRAMS:
                self._set_programs(launch, self._key(at, name), route)
            elif node := _argument(launch.call, route, name):
                self._editor.replace(node, self._get(self._key(at, name), OWN))
        if not all(self._is_spelt(at, route, name) for name, route in given.items()):
            self._editor.add_keywords(launch.call, self._get(self._key(at, _OPTIONS), "{}"))
        if targets := list(self._targets(at)):
            self._set_target(launch, targets)

    def _set_programs(self, launch: sites.Launch, key: str, route: Route) -> None:
        grid, function = launch.grid, self._function
        if isinstance(grid, ast.Name) and len(values := sites.values_of(function, grid.id)) == 1:
            is_only_use = sum(getattr(one, "id", None) == grid.id for one in ast.walk(function)) == 2
            grid = values[0] if is_only_use and grid.id not in sites.parameters_of(function) else grid
        sizes = getattr(grid.body if isinstance(grid, ast.Lambda) else grid, "elts", None)
        if sizes and not isinstance(sizes[0], ast.Starred):
            self._editor.replace(sizes[0], self._get(key, OWN))
            return
        own = OWN if isinstance(launch.grid, ast.Name | ast.Attribute | ast.Call) else f"({OWN})"
        meta, programs = fresh("meta", self._taken), f"{self._tuned}[{literal(key)}]"
        ours = (
            f"(lambda {meta}: ({programs}, *{own}({meta})[1:]))"
            if route.grid_is_function
            else f"({programs}, *{own}[1:])"
        )
        self._editor.replace(launch.grid, f"{ours} if {literal(key)} in {self._tuned} else {own}")

    def _targets(self, at: int) -> Iterator[tuple[str, str]]:
        """What is launched in place of the kernel, each after the test that chooses it."""
        waiting = [(one.routes.get(at, Route({}, ())).target, self._settings(one)) for one in self._choices]
        while targets := list(dict.fromkeys(target for target, _ in waiting if target != "{0}")):
            tests = {target: self._test(target, waiting) for target in targets}
            target = min(targets, key=lambda one: len(tests[one]))
            yield tests[target], target.replace(WITHOUT_HEURISTICS, self._heuristics)
            waiting = [one for one in waiting if one[0] != target]

    def _test(self, target: str, waiting: Sequence[tuple[str, Settings]]) -> str:
        """The shortest that holds for the target's settings, and for no others."""

        def holding(settings: Settings) -> set[str]:
            tests = {self._tuned, *(f"{literal(key)} in {self._tuned}" for key in settings)}
            nested = ((key, name) for key, one in settings.items() if isinstance(one, dict) for name in one)
            return tests | {f"{literal(name)} in {self._get(key, '{}')}" for key, name in nested}

        ours = [settings for one, settings in waiting if one == target]
        others = (holding(settings) for one, settings in waiting if one != target)
        fitting = set.intersection(*map(holding, ours)).difference(*others)
        return min(sorted(fitting), key=len, default=f"{self._tuned} in {literal(tuple(ours))}")

    def _set_target(self, launch: sites.Launch, targets: Sequence[tuple[str, str]]) -> None:
        statements = (one for one in ast.walk(self._function) if isinstance(one, ast.stmt))
        statement = next((one for one in statements if getattr(one, "value", None) is launch.call), None)
        if statement is None:
            chain = "".join(f"{target.format(OWN)} if {test} else " for test, target in targets)
            self._editor.replace(launch.kernel, f"({chain}{OWN})")
            return
        kernel = fresh("kernel", self._taken)
        lines = [f"{kernel} = {ast.unparse(launch.kernel)}"]
        for at, (test, target) in enumerate(targets):
            lines.append(f"{'el' * bool(at)}if {test}:  # Its decorators would choose for themselves.")
            lines.append(f"{INDENT}{kernel} = {target.format(kernel)}")
        self._editor.before(statement, lines)
        self._editor.replace(launch.kernel, kernel)


def _argument(call: ast.Call, route: Route, name: str) -> ast.expr | None:
    for parameter, node in zip(route.parameters, call.args, strict=False):
        if isinstance(node, ast.Starred):
            break
        if parameter == name:
            return node
    return next((one.value for one in call.keywords if one.arg == name), None)


def _with_defaults(function: ast.FunctionDef) -> list[str]:
    found = function.args
    ordered = [*found.posonlyargs, *found.args]
    named = (one for one, default in zip(found.kwonlyargs, found.kw_defaults, strict=True) if default)
    return [one.arg for one in (*ordered[len(ordered) - len(found.defaults) :], *named)]


def _reads_of(node: ast.AST, name: str) -> Iterator[ast.Name]:
    """Not in a nested function that has its own variable of that name."""
    if isinstance(node, ast.Name) and node.id == name:
        yield node
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        bound = (one for one in ast.walk(node) if not isinstance(getattr(one, "ctx", None), ast.Load))
        if any(
            name in (getattr(one, "id", None), getattr(one, "arg", None))
            for one in bound
            if not isinstance(one, ast.keyword)
        ):
            children = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
    for child in children:
        yield from _reads_of(child, name)


def _up_to(function: ast.FunctionDef, last: ast.stmt) -> list[ast.stmt]:
    """The statements of its block that have run once it has."""
    lists = (value for node in ast.walk(function) for _, value in ast.iter_fields(node))
    block = next(one for one in lists if type(one) is list and last in one)
    return block[: block.index(last) + 1]


def _always_sets(statement: ast.stmt, name: str) -> bool:
    """Or never ends."""
    if isinstance(statement, ast.If):
        return all(
            any(_always_sets(one, name) for one in block) for block in (statement.body, statement.orelse)
        )
    if isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign) and statement.value:
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        names = (one for target in targets for one in ast.walk(target) if isinstance(one, ast.Name))
        return any(one.id == name and isinstance(one.ctx, ast.Store) for one in names)
    return isinstance(statement, ast.Return | ast.Raise)
