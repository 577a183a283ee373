"""Seeded random frames, and nested expressions over every function, operator and argument that formulas share with R.

A template's `{kind}` is a place for an expression of that kind, and `[...]` is sometimes left out. Now and then a place
gets an expression of any kind, so that types mix.
"""

import re

import numpy as np
import pandas as pd

MIXING = 0.1
N_ROWS = 24

_MATH = "exp expm1 log2 log10 log1p sqrt abs sign floor ceiling trunc sin cos tan asin acos atan sinh cosh tanh"
_MATH += " asinh acosh atanh"
_SIGNS = ("+", "-", "*", "/", "^", "%%", "%/%")
_COMPARISONS = ("==", "!=", "<", ">", "<=", ">=")
_NA_RM = "[, na.rm = {truth}]"

LEAVES = {
    "number": ["x", "positive", "share", "cents", "count", "whole"],
    "logical": ["flag", "sure"],
    "text": ["word", "digits"],
    "factor": ["group", "coded", "grade"],
    "ordered": ["grade"],
    "date": ["day", "born"],
    "time": ["start", "end", "zoned"],
    "duration": ["stay", "wait"],
    "matrix": ["cbind(x, cents)"],
    "one": [
        "0",
        "1",
        "2",
        "3L",
        "-1",
        "0.5",
        "2.5",
        "10",
        "0.1",
        "1e+02",
        "1e-04",
        "pi",
        "TRUE",
        "NA",
        "NA_real_",
        "Inf",
    ],
    "string": ['"a"', '"b"', '"c"', '"1"', '"2.5"', '"TRUE"', '""', "NA_character_"],
    "level": ['"a"', '"b"', '"c"'],
    "yes": ["TRUE", "FALSE", "T", "F", "1", "0L"],
    "truth": ["TRUE", "FALSE", "T"],
    "small": ["1", "2", "3", "3L", "4", "2.5", "1.4"],
    "df": ["3", "4", "5", "6L", "4.5", "5.2"],
    "places": ["0", "1", "1", "2", "-1", "0.5", "1.6", "count"],
    "probability": ["0", "0.1", "0.25", "0.5", "1/3", "0.9", "1"],
    "iso": ['"2021-03-04"', '"2021/1/15"', '"1999-12-31"'],
    "units": ['"secs"', '"mins"', '"hours"', '"days"', '"weeks"', '"auto"'],
    "set": ["1:3", "3:0", "0.5:4", "c(1, 2.5)", "c(0, NA)", 'c("a", "c")', 'c("1", "TRUE", NA)', "c(a = 1, b = 2)"],
}
TEMPLATES = {
    "number": [
        *(f"{name}({{number}})" for name in _MATH.split()),
        *(f"({{number}} {sign} {{{other}}})" for sign in _SIGNS for other in ("number", "one")),
        *("({one} - {number} + {logical})", "(-{number})", "(+{logical})", "({logical} * {number})", "I({number})"),
        *("(-{number}^2 %% 3)", "({one} / {number} * 2^-{small})", "log({number}[, {small}])"),
        *("log(base = 10, {number})", "round({number}[, {places}])", "round(dig = {places}, x = {number})"),
        *("round(cents, 1)", "plogis({number}[, {one}][, scale = {small}])", "qlogis(share[, {one}, {small}])"),
        *(f"{name}({{number}}, {{one}}[, {{number}}]{_NA_RM})" for name in ("pmin", "pmax")),
        *("ifelse({logical}, {number}, {one})", "ifelse({logical}, {logical}, {number})"),
        *("ifelse(no = {any}, test = {number}, {any})", "ifelse({logical}, {date}, NA)"),
        *("as.numeric({any})", "as.numeric({factor})", "as.numeric({text})", "as.integer({any})"),
        *(
            "as.numeric({duration}[, units = {units}])",
            "({duration} / {duration})",
            "as.numeric(difftime(zoned_day, born))",
            "base::log({number})",
        ),
        *("scale({number}[, {yes}][, scale = {yes}])", "scale({number}, center = {one}[, {small}])"),
        *("cut({number}, {small}, labels = FALSE)", "c(a = 1, b = 5, c = NA)⟦{text}⟧", "({matrix} %*% c(1, 2))"),
    ],
    "one": [
        *(f"{name}({{number}}{_NA_RM})" for name in ("mean", "median", "sd", "var")),
        *(f"{name}({{number}}[, {{one}}]{_NA_RM})" for name in ("min", "max", "sum")),
        *("mean({number}, {probability}, TRUE)", "mean({any}, trim = 0.1, na.rm = TRUE)", "median({any}, TRUE)"),
        *("as.numeric(quantile({number}, {probability}, na.rm = TRUE[, names = {yes}][, type = 7]))", "sd({any}, T)"),
        *("quantile({any}, probs = {probability}, TRUE)", "max({any}, na.rm = TRUE)", "sum({any}, na.rm = TRUE)"),
    ],
    "logical": [
        *(f"({{number}} {sign} {{{other}}})" for sign in _COMPARISONS for other in ("number", "one")),
        *(f"({{any}} {sign} {{{other}}})" for sign in ("==", ">") for other in ("any", "string", "one")),
        *("({text} <= {text})", "({factor} == {string})", "({factor} != {text})", "({logical} == {string})"),
        *("({ordered} > {level})", "({level} >= {ordered})", "({ordered} < {ordered})", "({date} >= {iso})"),
        *(
            "({date} < {date})",
            "({time} > {time})",
            '({time} < "2021-03-04 12:30:00")',
            '(zoned >= "2021-03-14 06:00")',
            "({duration} > {duration})",
        ),
        *("({duration} <= {one})", "({logical} & {logical})", "({logical} | {number})", "(!{logical})", "(!{number})"),
        *("(!{number} > 1 & {logical} | {logical})", "({any} %in% {set})", "({factor} %in% {set})"),
        *("({logical} %in% {one})", "({date} %in% c({iso}, {iso}))", "({text} %in% {factor})", "is.na({any})"),
        "ifelse({logical}, {logical}, NA)",
    ],
    "set": [
        "c({one}, {one}[, {string}])",
        "c({set}, {one}, NULL)",
        "({small}:{small})",
        "(-{small}:{small})",
        "c(TRUE, {one})",
    ],
    "text": [
        "as.character({any})",
        "as.character({number})",
        "as.character(zoned_day + {small})",
        "ifelse({logical}, {string}, {any})",
    ],
    "factor": [
        *("factor({any}[, ordered = {yes}])", "as.factor({any})", "factor({any}, {set})", "as.factor({ordered})"),
        *('factor({text}, c("c", "a", "b"), c("u", "v", "u"))', 'factor({any}, labels = "L")'),
        *("factor({logical}, labels = c(5, 3))", "factor({factor}, lev = {set})", "C({factor}[, contr.sum])"),
        *("relevel({factor}, {level})", "relevel(factor({any}), ref = {small})"),
        "cut({number}, {small}[, right = {yes}][, dig.lab = {small}])",
        "cut({number}, c(2, -Inf, 0, 0.5[, Inf])[, include.lowest = {yes}][, right = {yes}])",
        "cut({number}, quantile(positive, na.rm = TRUE), NULL, {yes}, {yes})",
        'cut({number}, 0:3, c("c", "a", "b")[, ordered_result = {yes}])',
        'interaction({factor}, {any}[, {logical}][, drop = {yes}][, sep = "_"][, lex.order = {yes}])',
    ],
    "ordered": ['ordered({text}, levels = c("c", "a", "b"))', "as.ordered({factor})", "ordered({factor})"],
    "date": [
        *("({date} + {one})", "({number} + {date})", "({date} - {duration})", "as.Date(stamp)", "as.Date({any})"),
        *('as.Date(european, "%d/%m/%Y")', "as.Date(count[, origin = {iso}])", "pmax({date}, {date}" + _NA_RM + ")"),
        *('as.Date({time}[, tz = "Asia/Tokyo"])', "pmin({date}, as.Date({iso}))", "ifelse(sure, day, born) + day"),
    ],
    "time": ["({time} + {number})", "({time} - {duration})", "pmin({time}, {time})"],
    "duration": [
        *("({date} - {date})", "({time} - {time})", "({date} - as.Date({iso}))", "({duration} / 365.25)"),
        *("({number} * {duration})", "({duration} - {duration})", "({duration} + {one})", "(-{duration})"),
        *("abs({duration})", "round({duration}[, 1])", "floor({duration})", "pmax({duration}, 0)"),
        *("({date} - min({date}, na.rm = TRUE))", "({time} - mean({time}, na.rm = TRUE))"),
        *("difftime({date}, {date}[, units = {units}])", "difftime({time}, {time}[, units = {units}])"),
    ],
    "matrix": [
        *("cbind({number}, {any}[, {one}])", "cbind(a = {matrix}, b = {number})", "({matrix} * {number})"),
        *("poly({number}, {small}[, raw = {yes}])", "stats::poly({number}, degree = 2)", "scale({matrix}[, {yes}])"),
        *("bs({number}[, {df}][, degree = {small}][, intercept = {yes}])", "abs({matrix})"),
        "bs(x, knots = c(0.3, -0.2)[, Boundary.knots = c(-1, 1)])",
        *(
            "splines::ns({number}[, df = {df}][, int = {yes}])",
            "ns(x, {df}, NULL, {yes}, c(1, -1))",
            "ns(x, knots = 0)",
        ),
    ],
}
_RESULTS = ["number"] * 4 + ["logical", "factor"] * 2 + ["text", "ordered", "date", "time", "duration", "matrix"]
_COLUMNS = ["number", "logical", "text", "factor", "ordered", "date", "time", "duration"]


def expression(rng, kind=None, depth=3):
    if kind is None:
        return _filled(rng, _pick(rng, TEMPLATES[_pick(rng, _RESULTS)]), depth)
    if kind == "any" or (kind in _COLUMNS and rng.random() < MIXING):
        kind = _pick(rng, _COLUMNS)
    if depth == 0 or kind not in TEMPLATES or rng.random() < 0.5:
        return _pick(rng, LEAVES[kind])
    return _filled(rng, _pick(rng, TEMPLATES[kind]), depth)


def _pick(rng, choices):
    return choices[rng.integers(len(choices))]


def _filled(rng, template, depth):
    template = re.sub(r"\[([^][]*)]", lambda found: found[1] * (rng.random() < 0.5), template)
    template = template.replace("⟦", "[").replace("⟧", "]")
    return re.sub(r"\{(\w+)}", lambda found: expression(rng, found[1], depth - 1), template)


def frame(rng):
    def some(*choices):
        return rng.choice(np.array(choices, object), N_ROWS)

    def after(start, most, unit):
        return pd.Series(pd.Timestamp(start) + pd.to_timedelta(rng.integers(0, most, N_ROWS), unit))

    days = after("2021-01-01", 120, "D")
    data = pd.DataFrame(
        {
            "x": rng.normal(size=N_ROWS),
            "positive": rng.lognormal(size=N_ROWS),
            "share": rng.uniform(size=N_ROWS),
            "cents": (rng.integers(-30, 30, N_ROWS) * 10 + 5) / 100,
            "count": pd.array(rng.integers(0, 5, N_ROWS), "Int64"),
            "whole": rng.integers(-20, 2000, N_ROWS),
            "flag": pd.array(rng.random(N_ROWS) < 0.5, "boolean"),
            "sure": rng.random(N_ROWS) < 0.5,
            "word": some("a", "b", "c", "B", "TRUE"),
            "digits": some("1", "2.5", " 10", "1e2", "-0.5", "n/a", "0x1A"),
            "group": pd.Categorical(some("a", "b", "c"), ["b", "unused", "c", "a"]),
            "coded": pd.Categorical(some(1, 2, 10), [10, 1, 3, 2]),
            "grade": pd.Categorical(some("a", "b", "c"), ["c", "a", "b"], ordered=True),
            "day": days,
            "born": after("1960-01-01", 15000, "D"),
            "zoned_day": after("2021-03-01", 60, "D").dt.tz_localize("Europe/Paris"),
            "start": after("2021-03-03", 200_000, "s"),
            "end": after("2021-03-06", 3000, "min"),
            "zoned": after("2021-03-12", 100, "h").dt.tz_localize("UTC").dt.tz_convert("America/New_York"),
            "stay": pd.to_timedelta(rng.integers(-3, 30, N_ROWS), "D"),
            "wait": pd.to_timedelta(rng.integers(0, 200_000, N_ROWS), "s"),
            "stamp": days.dt.strftime("%Y-%m-%d"),
            "european": days.dt.strftime("%d/%m/%Y"),
        }
    )
    for name in data.columns.drop(["whole", "sure"]):
        if rng.random() < 0.6:
            data[name] = data[name].mask(rng.random(N_ROWS) < 0.12)
    return data
