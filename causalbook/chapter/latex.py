"""Tables as LaTeX in plain ASCII, which pdflatex compiles with no package but ``booktabs``."""

import re
import unicodedata
from typing import Any

import pandas as pd

# Characters that TeX obeys, or that its default font draws as something else.
_SPECIAL = {sign: "\\" + sign for sign in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
}
_TEXT = {
    "\N{NO-BREAK SPACE}": "~",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "‘": "{`}",
    "’": "{'}",
    "“": "{``}",
    "”": "{''}",
    "ß": r"\ss{}",
    "æ": r"\ae{}",
    "Æ": r"\AE{}",
    "œ": r"\oe{}",
    "Œ": r"\OE{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    "ł": r"\l{}",
    "Ł": r"\L{}",
    "ı": r"\i{}",
    "£": r"\pounds{}",
    "€": r"\texteuro{}",
}
# fmt: off
_MATHS = {
    "α": r"\alpha", "β": r"\beta", "γ": r"\gamma", "δ": r"\delta", "ε": r"\varepsilon",
    "ζ": r"\zeta", "η": r"\eta", "θ": r"\theta", "ι": r"\iota", "κ": r"\kappa", "λ": r"\lambda",
    "μ": r"\mu", "ν": r"\nu", "ξ": r"\xi", "ο": "o", "π": r"\pi", "ρ": r"\rho", "σ": r"\sigma",
    "ς": r"\varsigma", "τ": r"\tau", "υ": r"\upsilon", "φ": r"\varphi", "χ": r"\chi",
    "ψ": r"\psi", "ω": r"\omega",
    "Γ": r"\Gamma", "Δ": r"\Delta", "Θ": r"\Theta", "Λ": r"\Lambda", "Ξ": r"\Xi", "Π": r"\Pi",
    "Σ": r"\Sigma", "Υ": r"\Upsilon", "Φ": r"\Phi", "Ψ": r"\Psi", "Ω": r"\Omega",
    "±": r"\pm", "−": "-", "×": r"\times", "÷": r"\div", "·": r"\cdot", "≤": r"\leq",
    "≥": r"\geq", "≠": r"\neq", "≈": r"\approx", "∞": r"\infty", "√": r"\surd",
    "→": r"\rightarrow", "←": r"\leftarrow", "ℓ": r"\ell", "′": "'", "°": r"^\circ",
    "⁄": "/",
}
# fmt: on
_SPELLINGS = _SPECIAL | _TEXT | {sign: f"${command}$" for sign, command in _MATHS.items()}
_ACCENTS = {
    "\N{COMBINING GRAVE ACCENT}": r"\`",
    "\N{COMBINING ACUTE ACCENT}": r"\'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": r"\^",
    "\N{COMBINING TILDE}": r"\~",
    "\N{COMBINING MACRON}": r"\=",
    "\N{COMBINING BREVE}": r"\u",
    "\N{COMBINING DOT ABOVE}": r"\.",
    "\N{COMBINING DIAERESIS}": r"\"",
    "\N{COMBINING RING ABOVE}": r"\r",
    "\N{COMBINING DOUBLE ACUTE ACCENT}": r"\H",
    "\N{COMBINING CARON}": r"\v",
    "\N{COMBINING CEDILLA}": r"\c",
}
# Unicode's decomposition of a raised or lowered character starts with one of these tags.
_SCRIPTS = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}


def _spell(character: str) -> str:
    """One character in LaTeX. One that it cannot draw becomes its code point, as ``[U+4E2D]``."""
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if character.isspace():
        return " "
    if character.isascii() and character.isprintable():
        return character

    # Unicode knows of é as e with an accent, of ² as a raised 2, and of … as three stops.
    parts = unicodedata.normalize("NFKD", character)
    if parts == character:
        return f"[U+{ord(character):04X}]"
    letter = parts[0]
    accent = parts[1:]
    if letter.isascii() and accent in _ACCENTS:
        return f"{_ACCENTS[accent]}{{{_spell(letter)}}}"
    spelt = "".join(map(_spell, parts))
    tag, _, _ = unicodedata.decomposition(character).partition(" ")
    return f"{_SCRIPTS[tag]}{{{spelt}}}" if tag in _SCRIPTS else spelt


def _escape(cell: Any) -> str | None:
    """A cell or label as LaTeX that prints it. ``None``, an axis with no name, stays as it is."""
    if cell is None:
        return None
    composed = unicodedata.normalize("NFC", str(cell))  # e and its accent, as one character
    text = "".join(map(_spell, composed))
    text = re.sub("-(?=-)", "-{}", text)  # or two hyphens would join into a dash
    # At the start of a row, these would be read as options of the line break before it.
    return "{}" + text if text.lstrip().startswith(("[", "*")) else text


def tabular(table: pd.DataFrame) -> str:
    """A table of text as a ``tabular``, with its cells, labels and axes' names all escaped."""
    escaped = table.map(_escape).rename(index=_escape, columns=_escape)
    escaped = escaped.rename_axis(index=_escape, columns=_escape)
    return escaped.to_latex(escape=False, multirow=False)
