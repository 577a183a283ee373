"""Users' text as LaTeX or Markdown that shows just that text."""

import re
import unicodedata


def _paired(characters: str, names: str, form: str) -> dict[str, str]:
    return {character: form % name for character, name in zip(characters, names.split(), strict=True)}


# Everything here works in pdflatex without any package.
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*-"},  # They could be read as options, or form dashes.
    '"': r"\texttt{\char34}",
    **_paired("\\~^`<>|", "backslash asciitilde asciicircum asciigrave less greater bar", r"\text%s{}"),
    **_paired("°€£¥¢‰§¶©®™…", "degree euro sterling yen cent perthousand section paragraph copyright registered "
              "trademark ellipsis", r"\text%s{}"),
    **_paired("–—‘’“”¡¿•†", "endash emdash quoteleft quoteright quotedblleft quotedblright exclamdown questiondown "
              "bullet dagger", r"\text%s{}"),
    **_paired("ßæÆœŒøØłŁı", "ss ae AE oe OE o O l L i", r"\%s{}"),
    **_paired("ðÐþÞđĐŋŊ«»„", "dh DH th TH dj DJ ng NG guillemotleft guillemotright quotedblbase",
              r"{\fontencoding{T1}\selectfont\%s}"),
    **_paired("αβγδεζηθικλμνξπρςστυφχψωϑϕϵ", "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu "
              "xi pi rho varsigma sigma tau upsilon varphi chi psi omega vartheta phi epsilon", r"$\%s$"),
    **_paired("ΓΔ∆ΘΛΞΠΣΥΦΨΩ", "Gamma Delta Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega", r"$\%s$"),
    **_paired("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "A B E Z H I K M N O P T X o", "%s"),
    **_paired("≥≤≠≈≡∼±×÷·∞∂∑∈∝→←↔↑↓¬∧∨∩∪√", "geq leq neq approx equiv sim pm times div cdot infty partial Sigma in "
              "propto rightarrow leftarrow leftrightarrow uparrow downarrow neg wedge vee cap cup surd", r"$\%s$"),
    "−": "$-$",
    "′": "$'$",
    "⁄": "/",
}  # fmt: skip
_ACCENTS = {
    **_paired("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308", "` ' ^ ~ = u . \"", r"\%s{%%s}"),
    **_paired("\u030a\u030b\u030c\u0323\u0327", "r H v d c", r"\%s{%%s}"),
    "\u0328": r"{\fontencoding{T1}\selectfont\k{%s}}",
}
_SCRIPTS = {"<super>": r"\textsuperscript{%s}", "<sub>": r"\textsubscript{%s}"}


def visible(text: str) -> str:
    """Control characters in a user's labels must not break lines or drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def latex(text: str) -> str:
    """A character that pdflatex has no glyph for shows there as its code point, and as itself in XeTeX or LuaTeX."""
    parts: list[str] = []
    for character in unicodedata.normalize("NFC", visible(text)):
        if character in _ACCENTS and parts:
            parts[-1] = _ACCENTS[character] % parts[-1]
        else:
            parts.append(
                _spelled(character) or rf"\ifdefined\Umathchar {character}\else{{[U+{ord(character):04X}]}}\fi{{}}"
            )
    return "".join(parts).replace("$$", "${}$")


def _spelled(character: str) -> str | None:
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    parts = unicodedata.normalize("NFKD", character)
    if parts == character:
        return None
    spelled = ""
    for part in parts:
        if part in _ACCENTS:
            spelled = _ACCENTS[part] % spelled
        elif (letter := _spelled(part)) is None:
            return None
        else:
            spelled += letter
    return _SCRIPTS.get(unicodedata.decomposition(character).split(" ")[0], "%s") % spelled


def markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~^#@{}])", r"\\\1", visible(text))
