"""Fails if a public declaration in Include/ has no documentation comment.

It reads the syntax tree that clang builds of the headers. Every function, class, struct, enum, constant and public
field in namespace CNTK needs a /// comment, and so does every protected member function. An overload may rely on the
comment of the overload just before it. Destructors, deleted functions, template specializations and the default
constructors of abstract classes need none.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

INCLUDE = Path(__file__).resolve().parent.parent / "Include"
FUNCTIONS = {"FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXConversionDecl"}
OTHERS = {"CXXRecordDecl", "EnumDecl", "FieldDecl", "VarDecl"}

Node = dict[str, Any]


class Declaration(NamedTuple):
    name: str
    is_function: bool
    has_comment: bool


def namespaces() -> Iterator[Node]:
    """Parses all public headers together, and yields each block of namespace CNTK."""
    source = "".join(f'#include "{header}"\n' for header in sorted(INCLUDE.rglob("*.h")))
    command = ["clang++-19", "-std=c++20", "-fsyntax-only", f"-I{INCLUDE}", "-x", "c++", "-"]
    command += ["-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=CNTK"]
    text = subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout
    while text := text.lstrip():
        node, end = json.JSONDecoder().raw_decode(text)
        text = text[end:]
        if node["kind"] == "NamespaceDecl":
            yield node


def children(node: Node, kinds: set[str]) -> list[Node]:
    return [child for child in node.get("inner", []) if child.get("kind") in kinds]


def needs_comment(node: Node, scope: Node, access: str) -> bool:
    if access == "private" or node.get("isImplicit"):
        return False
    if node["kind"] in FUNCTIONS:
        is_only_for_subclasses = node.get("explicitlyDefaulted") and scope.get("definitionData", {}).get("isAbstract")
        return not (node.get("explicitlyDeleted") or is_only_for_subclasses)
    if node["kind"] == "CXXRecordDecl":
        return "completeDefinition" in node
    # A static member that is defined outside its class has its comment inside the class.
    return node["kind"] in OTHERS and access == "public" and "parentDeclContextId" not in node


def declarations(scope: Node, prefix: str) -> Iterator[Declaration]:
    """Yields the declarations in a namespace or a class that need a comment, including nested ones."""
    access = "private" if scope.get("tagUsed") == "class" else "public"
    previous = None
    for outer in scope.get("inner", []):
        # The first function or class inside a template is the pattern, and the others are its instantiations.
        is_template = outer["kind"] in ("FunctionTemplateDecl", "ClassTemplateDecl")
        node = children(outer, FUNCTIONS | OTHERS)[0] if is_template else outer
        name = prefix + node.get("name", "(unnamed)")
        if node["kind"] == "AccessSpecDecl":
            access = node["access"]
        elif node["kind"] == "NamespaceDecl":
            yield from declarations(node, name + "::")
        elif needs_comment(node, scope, access):
            is_function = node["kind"] in FUNCTIONS
            shares_comment = previous == Declaration(name, is_function=True, has_comment=True)
            has_comment = shares_comment or any(children(part, {"FullComment"}) for part in (outer, node))
            previous = Declaration(name, is_function, has_comment)
            yield previous
            if node["kind"] == "CXXRecordDecl":
                yield from declarations(node, name + "::")


def main() -> int:
    found = [declaration for namespace in namespaces() for declaration in declarations(namespace, "CNTK::")]
    for name in dict.fromkeys(declaration.name for declaration in found if not declaration.has_comment):
        print(f"{name} needs a /// comment", file=sys.stderr)
    for label, is_function in (("public functions", True), ("public types, fields and constants", False)):
        commented = [declaration.has_comment for declaration in found if declaration.is_function == is_function]
        print(f"{sum(commented)} of {len(commented)} {label} have a comment")
    return 0 if found and all(declaration.has_comment for declaration in found) else 1


if __name__ == "__main__":
    sys.exit(main())
