"""Bare mitmdump, as far as it can stand in for the addon: it streams each answer through untouched."""


def responseheaders(flow):
    flow.response.stream = True
