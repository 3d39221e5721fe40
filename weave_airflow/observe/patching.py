"""Puts an observer on a library's function, so that the function's callers notice nothing."""

from __future__ import annotations

import ctypes
import gc
from collections.abc import Callable
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any

import wrapt

from weave_airflow.observe.record import Now, note

Function = Callable[..., Any]
_IMMUTABLE_TYPE = 1 << 8


def replace_method(owner: type, name: str, new: Callable[[Function], Function]) -> None:
    """Changes the class itself, even one that is written in C.

    A proxy or a subclass would show in `type()`, be refused by functions that want the real thing, and miss the
    connections that a DAG file has opened or can open by a name that it has already imported.
    """
    native = getattr(owner, name)
    method = wraps(native)(new(native))
    if owner.__flags__ & _IMMUTABLE_TYPE:
        [attributes] = gc.get_referents(vars(owner))
        attributes[name] = method
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))
    else:
        setattr(owner, name, method)


def around(
    owner: type,
    name: str,
    *,
    before: Function | None = None,
    after: Function | None = None,
    failed: Function | None = None,
) -> None:
    """Each observer is given the record and the call's own arguments."""

    def tell(observer: Function | None, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        if observer and Now.record:
            note(observer, *arguments, **named)

    def new(native: Function) -> Function:
        def method(*arguments: Any, **named: Any) -> Any:
            tell(before, arguments, named)
            try:
                result = native(*arguments, **named)
            except BaseException:
                tell(failed, arguments, named)
                raise
            tell(after, arguments, named)
            return result

        async def coroutine(*arguments: Any, **named: Any) -> Any:
            tell(before, arguments, named)
            try:
                result = await native(*arguments, **named)
            except BaseException:
                tell(failed, arguments, named)
                raise
            tell(after, arguments, named)
            return result

        return coroutine if iscoroutinefunction(native) else method

    if hasattr(owner, name):
        replace_method(owner, name, new)


def after_call(module: Any, name: str, observer: Function) -> None:
    """`name` may be "Class.method". The observer is given the record, the result, the arguments and the named ones."""

    def wrapper(native: Function, instance: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        result = native(*arguments, **named)
        note(observer, result, arguments, named)
        return result

    if hasattr(module, name.partition(".")[0]):
        wrapt.wrap_function_wrapper(module, name, wrapper)
