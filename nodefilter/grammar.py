"""The grammar of a filter, for lark's LALR parser and contextual lexer."""

KEYWORDS = ("and", "or", "not", "in", "else")

# What may not be part of a word. A quote is \x22 or \x27, since lark reads escapes of its own.
_BREAK = r"\s=!<>(){}\[\],|&\x22\x27"
_DOTTED = r"\.(?:eq|ne|lt|le|gt|ge|and|or|not|else)\."
_LETTER = rf"(?!{_DOTTED})[^{_BREAK}]"
_ENDS = rf"(?!{_LETTER})"

# A word is a name, a value, a pattern or a piece of a ratio. Only the type of the resource beside it can
# tell which, so `cascade-lake`, `a100*`, `mem/ncpus` and `n[1-4,9]` are one word each.
WORD = rf"(?!(?:{'|'.join(KEYWORDS)}){_ENDS}(?!\[)){_LETTER}(?:{_LETTER}|\[[^\[\]]*\])*"

OPERATOR = r"[=!<>]=|[=<>]|\.(?:eq|ne|lt|le|gt|ge)\."

# Most filters are tests like `bigmem` and `mem>=64gb`, and what joins them. A test has three groups: the name, and
# any operator and value.
_NAME = rf"\b(?!(?:{'|'.join(KEYWORDS)})\b)[a-z_]\w*"
SIMPLE_TEST = rf"({_NAME})(?:({OPERATOR})({WORD}))?(?=\s*(?:$|[)}}])|\s+(?:and|or|else)\s|\.(?:and|or|else)\.)"
JOINTS = r"(?:[\s(){}!.]|and|or|not|else)*"

GRAMMAR = rf"""
?start: either (_ELSE either)*
?either: both (_OR both)*
?both: factor (_AND factor)*
?factor: _NOT factor -> negation
       | "(" either ")"
       | "{{" either "}}"
       | operand
       | operand (OPERATOR choices)+ -> comparison
       | operand _IN items -> member
       | operand _NOT _IN items -> non_member

choices: operand ("|" operand)*
items: "[" _listed "]" | "(" _listed ")" | "{{" _listed "}}"
_listed: operand ("," operand)*
operand: (WORD | QUOTED)+

_ELSE.2: /else{_ENDS}|\.else\./i
_OR.2: /or{_ENDS}|\.or\./i
_AND.2: /and{_ENDS}|\.and\./i
_NOT.2: /not{_ENDS}|\.?not\.|!(?!=)/i
_IN.2: /in{_ENDS}/i
OPERATOR.2: /{OPERATOR}/i
WORD: /{WORD}/i
QUOTED: /\x22[^\x22]*\x22|\x27[^\x27]*\x27/

%ignore /\s+/
"""
