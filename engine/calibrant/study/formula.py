"""A formula is data: columns, interactions, arithmetic and the transforms that are listed here.

Formulaic runs as Python whatever stands in a call or in braces, some of it while it parses. A
formula may come in somebody else's grid or results, so its tokens are checked before that.
"""

import ast
from collections.abc import Collection

from formulaic.parser.algos.sanitize_tokens import sanitize_tokens
from formulaic.parser.algos.tokenize import tokenize
from formulaic.utils.code import sanitize_variable_names

from calibrant.errors import InputError, unknown

_ELEMENTWISE = ("log", "log2", "log10", "exp")
TRANSFORMS = (
    *("C", "I", "Q", "center", "scale", "standardize", "poly", "bs", "cr", "cc", *_ELEMENTWISE),
    *(f"np.{name}" for name in (*_ELEMENTWISE, "log1p", "sqrt", "abs", "square", "sin", "cos")),
    *("Treatment", "Sum", "contr.treatment", "contr.sum"),
)
_OPERATORS = (
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.USub, ast.UAdd),
    *(ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
_STRUCTURE = (ast.Constant, ast.List, ast.Tuple, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Load)


def _names(node: ast.AST) -> set[str]:
    """The columns in an expression. Raises ValueError, with its text, at what is not allowed."""
    if isinstance(node, ast.Name):
        return {node.id}
    if isinstance(node, ast.Call):
        if (function := ast.unparse(node.func)) not in TRANSFORMS:
            raise ValueError(function)
        parts: list[ast.AST] = [*node.args, *(each.value for each in node.keywords)]
    elif isinstance(node, (*_STRUCTURE, *_OPERATORS)):
        parts = list(ast.iter_child_nodes(node))
    else:
        raise ValueError(ast.unparse(node) or type(node).__name__)
    return set().union(*map(_names, parts))


def require_data(formula: str, columns: Collection[str]) -> None:
    """Raises InputError unless evaluating `formula` can do nothing but transform `columns`."""
    for token in sanitize_tokens(tokenize(formula)):
        if token.kind is not token.Kind.PYTHON:
            continue
        quoted: dict[str, str] = {}
        code = sanitize_variable_names(token.token, {}, quoted)
        try:
            names = _names(ast.parse(code, mode="eval").body)
        except ValueError as error:
            raise InputError(
                f"The formula '{formula}' cannot use {error}. A formula holds columns, "
                f"interactions, arithmetic and these transforms: {', '.join(TRANSFORMS)}. Put "
                "anything else in a column of the sheet."
            ) from error
        for name in sorted(quoted.get(name, name) for name in names):
            if name not in columns and name not in TRANSFORMS:
                raise unknown("column", name, columns)
