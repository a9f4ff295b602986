"""JMESPath with exact numbers, and with a limit on the work that one record may cost."""

import json
import math
import re
from collections.abc import Collection, Iterator
from decimal import Decimal, localcontext
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.functions import Functions
from jmespath.visitor import Options, TreeInterpreter

from segments.errors import FormatError, SegscopeError
from segments.payloads.json_values import MAX_DEPTH

Node = dict[str, Any]
MAX_EXPRESSION_CHARS = 1000
_SUM_DIGITS = 1000
_CHARS_PER_STEP = 8
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,9})?")
_QUOTED = re.compile(r"""(['"`])((?:\\.|(?!\1)[^\\])*)\1""", re.DOTALL)
# These may give more than they were given. `[@, @] | [@, @] | ...` doubles at each step.
_BUILDERS = ("multi_select_list", "multi_select_dict", "function_expression", "literal")
# Only the first child of these is given the record itself.
_CHAINS = ("subexpression", "index_expression", "pipe", "projection", "value_projection", "filter_projection")
_QUOTING = "Write text as 'paid' and a number as `100`."


class _Number(Decimal):
    """A number that keeps its digits and its spelling."""

    def __init__(self, text: str) -> None:
        self.text = text


_Number.__name__ = "float"  # JMESPath tells types by their names.


def exact(value: Any) -> Any:
    """A decoded value, with each fraction as the decimal that it is shown as."""
    if isinstance(value, dict):
        return {name: exact(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [exact(item) for item in value]
    return _Number(str(value)) if type(value) in (float, Decimal) else value


def exact_json(text: bytes) -> Any:
    """Valid JSON, with every digit of its numbers."""
    return _DECODER.decode(text.decode())


def _fraction(text: str) -> Any:
    """A number whose exponent is beyond a decimal's stays text."""
    return _Number(text) if _NUMBER.fullmatch(text) else text


_DECODER = json.JSONDecoder(parse_float=_fraction)


def _as_number(value: Any) -> Any:
    """The number that a value is or spells, or None."""
    if isinstance(value, str):
        return _Number(value) if _NUMBER.fullmatch(value) and math.isfinite(float(value)) else None
    return value if _is_number(value) else None


def _is_number(value: Any) -> bool:
    return type(value) in (int, _Number)


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else _json(value)


def _json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_json(name)}:{_json(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_json, value)) + "]"
    return value.text if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False, default=lambda _: None)


class _Functions(Functions):  # type: ignore[misc]
    def call_function(self, name: str, arguments: list[Any]) -> Any:
        """Records differ, so a function that is given the wrong type gives null, as a missing field does."""
        if name == "to_string":
            return as_text(arguments[0])
        if name == "to_number":
            number = _as_number(arguments[0])
            return _as_number(str(super().call_function(name, arguments))) if number is None else number
        if name == "type" and _is_number(arguments[0]):
            return "number"
        try:
            result = super().call_function(name, arguments)
        except (JMESPathTypeError, TypeError):
            return None
        if name == "avg" and result is not None:
            result = float(result)
        return exact(result) if type(result) in (float, Decimal) else result


class _Interpreter(TreeInterpreter):  # type: ignore[misc]
    """Evaluates one expression after the other, in one thread."""

    def __init__(self) -> None:
        super().__init__(Options(custom_functions=_Functions()))
        self._steps = 0

    def evaluate(self, tree: Node, document: dict[str, Any], steps: int) -> Any:
        self._steps = steps
        return self.visit(tree, document)

    def visit(self, node: Node, value: Any) -> Any:
        self._spend(1)
        result = super().visit(node, value)
        if node["type"] in _BUILDERS:
            self._pay_for(result)
        return result

    def visit_literal(self, node: Node, value: Any) -> Any:
        return exact(node["value"])

    def visit_function_expression(self, node: Node, value: Any) -> Any:
        arguments = [self.visit(child, value) for child in node["children"]]
        if node["value"] == "join" and isinstance(arguments[0], str) and isinstance(arguments[1], list):
            self._spend(len(arguments[0]) * len(arguments[1]) // _CHARS_PER_STEP)
        return self._functions.call_function(node["value"], arguments)

    def visit_comparator(self, node: Node, value: Any) -> bool | None:
        """Beside a number, text that spells a number counts as one. Avro's decimals are such text."""
        sides = [self.visit(child, value) for child in node["children"]]
        if any(map(_is_number, sides)) and None not in (numbers := [_as_number(side) for side in sides]):
            sides = numbers
        elif node["value"] not in ("eq", "ne") and not all(isinstance(side, str) for side in sides):
            return None
        return bool(self.COMPARATOR_FUNC[node["value"]](*sides))

    def _pay_for(self, value: Any) -> None:
        self._spend(1 + len(value) // _CHARS_PER_STEP if isinstance(value, str) else 1)
        if isinstance(value, dict | list):
            for item in (*value, *value.values()) if isinstance(value, dict) else value:
                self._pay_for(item)

    def _spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise FormatError("The expression takes too many steps.")


class Expression:
    """An expression over objects that have the fields `names`. `field` is the one that an error names."""

    def __init__(self, text: str, names: Collection[str], field: str) -> None:
        if len(text) > MAX_EXPRESSION_CHARS:
            message = f"An expression has at most {MAX_EXPRESSION_CHARS:,} characters."
            raise SegscopeError("over-limit", message, field=field)
        self._interpreter = _Interpreter()
        try:
            jmespath.compile(text)  # so that an error has its position in what was typed
            self._tree: Node = jmespath.compile(_QUOTED.sub(_exact_literal, text)).parsed
            fault = next(_faults(self._tree, names, 0), None)
        except JMESPathError as error:
            position = min(getattr(error, "lex_position", None) or getattr(error, "lexer_position", 0), len(text))
            fault = f"It is not JMESPath from character {position + 1} on. {_QUOTING}"
        except RecursionError:
            fault = "It is nested too deep."
        if fault:
            raise SegscopeError("bad-value", f"Correct the expression {text!r}. {fault}", field=field)

    def of(self, document: dict[str, Any], size: int) -> Any:
        """Its value for a record of `size` bytes. Raises `FormatError`, which quotes nothing of the record."""
        try:
            with localcontext(prec=_SUM_DIGITS):
                return self._interpreter.evaluate(self._tree, document, 20_000 + 8 * size)
        except (ArithmeticError, ValueError, RecursionError):
            raise FormatError("The expression cannot be worked out.") from None


def _exact_literal(match: re.Match[str]) -> str:
    """JMESPath would round a literal such as `0.1` to a float."""
    text = match[2].strip()
    return f"to_number('{text}')" if match[1] == "`" and "." in text and _NUMBER.fullmatch(text) else match[0]


def _faults(node: Node, names: Collection[str] | None, depth: int) -> Iterator[str]:
    """The mistakes that would otherwise only make a search find nothing. `names` is None inside a field."""
    kind, name = node["type"], node.get("value")
    children = [child for child in node["children"] if isinstance(child, dict)]
    if depth > MAX_DEPTH:
        raise RecursionError
    if kind == "field" and names is not None and name not in names:
        yield f"A record has no field {name!r}. Start with one of {', '.join(names)}, as in value.amount. {_QUOTING}"
    if kind == "function_expression":
        signature = Functions.FUNCTION_TABLE.get(name, {}).get("signature")
        if signature is None:
            yield f"JMESPath has no function {name}()."
        elif len(children) < len(signature) or (len(children) > len(signature) and not signature[-1].get("variadic")):
            yield f"The number of arguments of {name}() must be {len(signature)}."
    for number, child in enumerate(children):
        is_inside = kind == "expref" or (number > 0 and kind in _CHAINS)
        yield from _faults(child, None if is_inside else names, depth + 1)
