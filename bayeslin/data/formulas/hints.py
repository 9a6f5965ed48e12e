"""What to write in place of the functions that people bring from R."""

import ast
import re

_NATURAL = "A natural cubic spline is cr(x, df=4, constraints='center'), and a smooth is s(x)."
_HINTS = {
    "factor as.factor as.character ordered as.ordered": "Use C() for categories.",
    "relevel": "Choose the reference level with C(g, Treatment('level')).",
    "interaction": "Write a:b.",
    "ns rcs nsk": _NATURAL,
    "pol": "Write poly(x, 2, raw=True).",
    "lsp": "A linear spline is bs(x, degree=1, knots=[...]).",
    "lo loess pspline pb gp": "For a curve whose smoothness is learnt, write s(x).",
    "te ti t2": "Write s(x, z), which is a tensor product.",
    "ar AR1 corAR1 corCAR1 ou": "For errors that are correlated in time, write ar1(t | g).",
    "us un unstr corSymm": "For any covariance between visits, write unstructured(visit | id).",
    "strat": "Write strata(g).",
    "frailty cluster Error gr": "For rows that share an effect, add a group term: (1 | g).",
    "as.numeric as.integer as.double": "A comparison is already 0 or 1; convert text in the data.",
    "ifelse": "A comparison is 0 or 1, as in I(x > 0) or I((x > 0) * x).",
    "cut": "Make the column with pandas.cut, or compare: I(x > 10).",
    "pmin min": "The smaller of two in each row is minimum(a, b).",
    "pmax max": "The larger of two in each row is maximum(a, b).",
    "mean sd": "Use center(x) or scale(x).",
    "ceiling": "Write ceil(x).",
    "asin": "Write arcsin(x).",
    "atan": "Write arctan(x).",
    "asinh": "Write arcsinh(x).",
    "logit qlogis": "Write log(p / (1 - p)).",
    "lag lead diff": "Make the column in the data, with pandas' shift or diff.",
    "is.na": "Rows with a missing value are dropped. Make the indicator in the data, with isna.",
    "weights": "Name the weights' column in sample_weight=.",
    "trials": "Write the response as cbind(successes, total - successes).",
    "tt": "Effects that change with time are not supported.",
    "se": "Name the column of known standard errors in LinearRegression's se=.",
    "cens": "Write the response as Surv(time, event) or censored(lower, upper).",
}
HINTS = {name: hint for names, hint in _HINTS.items() for name in names.split()}
_OPERATORS = {
    "%in%": "For %in%, write g in ['a', 'b'].",
    "%/%": "For %/%, write //.",
    "%%": "For %%, write %.",
    r"&&|\|\|": "For && and ||, write 'and' and 'or'.",
    "!(?!=)": "For !, write 'not'.",
}


def operator_hint(source: str) -> str:
    return next((hint for mark, hint in _OPERATORS.items() if re.search(mark, source)), "")


def smooth_hint(call: ast.Call) -> str:
    """For mgcv's s(x, z, w), s(x, bs="cc") and s(g, bs="re")."""
    if any(isinstance(each, ast.Name) for each in call.args[2:]):
        return " Add up curves and surfaces, as in s(x, z) + s(w)."
    if {"bs='cc'", "bs='cp'"} & set(map(ast.unparse, call.keywords)):
        return " For a cyclic curve give its period, as in s(month, period=12)."
    if "bs='re'" in map(ast.unparse, call.keywords):
        return f" {HINTS['frailty']}"
    return ""
