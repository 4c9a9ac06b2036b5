"""A method's code and the files that it names, and their copy in a scratch folder.

The copy mirrors absolute paths, so every relative path leads where it did. Nothing in it is a link
to the user's files, since a script could write through one.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from calibrant.errors import InputError

CODE = (".py", ".r", ".sh")
DEEPEST = 4
QUOTED = re.compile(r"""#[^\n]*|"((?:[^"\\\n]|\\.)*)"|'((?:[^'\\\n]|\\.)*)'""")
IMPORTED = re.compile(r"^([ \t]*)(?:from +([\w.]+) +import|import +([\w., ]+))", re.MULTILINE)
JOINED = re.compile(r"^(.*(\}|%s))?/+")
"""What stands for a folder in "/x.csv", "{folder}/x.csv" or "%s/x.csv"."""
ATTACHED = re.compile(r"^[^#\n]*\b(?:library|require)\( *[\"']?([\w.]+)", re.MULTILINE)


def absolute(path: str | Path) -> Path:
    """Without `..`, and with its links as they are."""
    return Path(os.path.normpath(Path(path).absolute()))


def mirrored(path: Path) -> str:
    """Where an absolute path lies within the copy."""
    return str(path.relative_to(path.anchor))


def same_file(one: Path, other: Path | None) -> bool:
    return other is not None and os.path.realpath(one) == os.path.realpath(other)


def _text(code: bytes) -> str:
    return code.decode(errors="replace")


def _strings(code: bytes) -> set[str]:
    return {double or single for double, single in QUOTED.findall(_text(code))} - {""}


def _imports(code: bytes, indented: bool) -> list[str]:
    return [
        name.split()[0].lstrip(".")
        for indent, source, names in IMPORTED.findall(_text(code))
        for name in (source or names).split(",")
        if name.strip(". ") and (indented or not indent)
    ]


def _modules(code: bytes, folder: Path) -> Iterable[Path]:
    for name in _imports(code, indented=True):
        top = folder / name.partition(".")[0]
        yield from filter(Path.is_file, [top.with_suffix(".py"), *top.glob("**/*.py")])


def _within(path: Path, fence: Path | None) -> bool:
    if fence is None:
        return True
    path, fence = path.resolve(), fence.resolve()
    return path.is_relative_to(fence) and "/." not in f"/{'/'.join(path.relative_to(fence).parts)}"


def _named(strings: Collection[str], bases: Iterable[Path]) -> set[Path]:
    """The files and folders that strings name, alone or joined, as in file.path("data", "x")."""
    relative = {JOINED.sub("", name) for name in strings} - {""}
    relative |= {name.rpartition("/")[0] for name in relative if "/" in name}
    found: set[Path] = set()
    folders = set(bases)
    for _ in range(DEEPEST):
        paths = {absolute(folder / name) for folder in folders for name in relative}
        new = set(filter(os.path.exists, paths - found))
        folders = set(filter(os.path.isdir, new))
        found |= new
    return found


@dataclass(frozen=True)
class Project:
    code: dict[Path, bytes]
    """The scripts, then the code that they import or source. Only these bytes are run."""
    bases: tuple[Path, ...]
    """The folders from which its relative paths may be meant, likeliest first."""
    fence: Path | None
    """For code that is not trusted: it gets no file outside this folder, and no hidden one."""
    words: tuple[str, ...] = ()
    """Those of the command that runs it."""

    @classmethod
    def of(cls, scripts: Iterable[Path], fenced: bool) -> "Project":
        waiting = [absolute(script) for script in scripts]
        bases = (Path.cwd(), *(script.parent for script in waiting))
        fence = bases[-1] if fenced else None
        code: dict[Path, bytes] = {}
        while waiting:
            if (path := waiting.pop(0)) in code:
                continue
            try:
                code[path] = path.read_bytes()
            except OSError as error:
                raise InputError(f"Cannot read {path}: {error.strerror}.") from error
            if path.suffix.lower() in CODE:
                named = [*_named(_strings(code[path]), bases), *_modules(code[path], path.parent)]
                waiting += sorted(
                    file
                    for file in named
                    if file.suffix.lower() in CODE and file.is_file() and _within(file, fence)
                )
        return cls(code, bases, fence)

    def sha256(self, *parameters: str) -> str:
        """That of the script itself, if there is no more to it."""
        parts = [*self.code.values(), *(each.encode() for each in parameters)]
        whole = parts[0] if len(parts) == 1 else b"".join(hashlib.sha256(p).digest() for p in parts)
        return hashlib.sha256(whole).hexdigest()

    @property
    def strings(self) -> set[str]:
        sources = (code for path, code in self.code.items() if path.suffix.lower() in CODE)
        return set(self.words).union(*map(_strings, sources))

    def packages(self, script: Path) -> list[str]:
        """What a worker can load ahead of the script's first run."""
        if script.suffix.lower() == ".r":
            return ATTACHED.findall(_text(self.code[script]))
        own = {part.removesuffix(".py") for path in self.code for part in path.parts[-2:]}
        names = _imports(self.code[script], indented=False)
        return [name for name in names if name.partition(".")[0] not in own]

    def working_folder(self, *others: Path) -> Path:
        """The first folder from which its strings lead to the most files."""
        strings = self.strings
        return max(
            (*self.bases, *others),
            key=lambda base: sum(map(Path.is_file, _named(strings, [base]))),
        )

    def uses(self, folder: Path) -> bool:
        """Whether its strings lead from `folder` to any file."""
        return any(map(Path.is_file, _named(self.strings, [folder])))

    def named(self, cwd: Path) -> set[Path]:
        return _named(self.strings, (*self.bases, cwd))

    def copy(self, tree: Path, cwd: Path, without: Collection[Path]) -> None:
        """Lay out the code, and the other files that it names, under `tree`."""
        named = [path for path in self.named(cwd) if _within(path, self.fence)]
        folders = [cwd, *(path if path.is_dir() else path.parent for path in (*named, *self.code))]
        for folder in folders:
            (tree / mirrored(folder)).mkdir(parents=True, exist_ok=True)
        for path, code in self.code.items():
            (tree / mirrored(path)).write_bytes(code)
            (tree / mirrored(path)).chmod(0o755)
        for path in named:
            unwanted = path.suffix.lower() in CODE or any(same_file(path, out) for out in without)
            if path.is_file() and not (unwanted or path in self.code):
                shutil.copyfile(path, tree / mirrored(path))
