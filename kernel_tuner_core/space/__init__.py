"""Parameters, the expression language, enumeration and sampling."""
