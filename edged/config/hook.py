"""The `on_event` key: a function in a Python file of the user's."""

import ast
import re
import symtable
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainValidator, ValidationInfo

from edged.config.values import resolve_path
from edged.core.errors import InputError, suggestion
from edged.core.text import read_bytes

MAX_HOOK_BYTES = 2**20

_Definition = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class HookFunction:
    """A function's name, and the file that defines it."""

    file: Path
    name: str

    def __str__(self) -> str:
        return f"{self.file.name}:{self.name}"

    def mistake(self) -> InputError | None:
        """Why it cannot be called, as far as that shows without running the file."""
        reason = self._reason()
        return InputError(reason, file=self.file) if reason else None

    def _reason(self) -> str | None:
        try:
            source = decode_source(read_bytes(self.file, MAX_HOOK_BYTES))
            names = symtable.symtable(source, str(self.file), "exec").get_identifiers()
        except InputError as error:
            return str(error)
        except SyntaxError as error:
            return f"{self.file}:{error.lineno or 1}: {error.msg}; it must be Python, saved as UTF-8"
        except (ValueError, LookupError, RecursionError, MemoryError):
            return f"{self.file} is not Python source; save it as UTF-8"
        if self.name in names:
            return _definition_mistake(ast.parse(source), self.name, self.file.name)
        hint = suggestion(self.name, names) or f"; add def {self.name}(event):"
        return f"{self.file.name} has no {self.name}{hint}"


def _definition_mistake(module: ast.Module, name: str, file: str) -> str | None:
    """What is wrong with a plain `def` of that name. What a decorator or assignment makes is not known."""
    found = [node for node in module.body if isinstance(node, _Definition) and node.name == name]
    assigned = {n.id for n in ast.walk(module) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    if not found or found[-1].decorator_list or name in assigned:
        return None
    where, arguments = f"{file}:{found[-1].lineno}: {name}", found[-1].args
    if _yields(found[-1]):
        return f"{where} is a generator, so its body would never run; remove its yield"
    positional = len(arguments.posonlyargs + arguments.args)
    needs_more = positional - len(arguments.defaults) > 2 or None in arguments.kw_defaults
    if needs_more or not (positional or arguments.vararg):
        return f"{where} has arguments that do not fit; write def {name}(event): or def {name}(event, state):"
    return None


def _yields(node: ast.AST) -> bool:
    own = (child for child in ast.iter_child_nodes(node) if not isinstance(child, _Definition | ast.Lambda))
    return isinstance(node, ast.Yield | ast.YieldFrom) or any(map(_yields, own))


def _function(value: Any, info: ValidationInfo) -> HookFunction:
    if isinstance(value, HookFunction):
        return value
    parts = re.fullmatch(r"(.+\.py):(\w+)", value) if isinstance(value, str) else None
    if not parts:
        raise ValueError("expected a Python file and a function in it, as in hooks.py:handle")
    return HookFunction(resolve_path(Path(parts[1]), info), parts[2])


Hook = Annotated[HookFunction, PlainValidator(_function)]
