"""What a worker has loaded for an emitted TileLang file."""

PRELOAD = ("translate.gate.toolkits.launchers", "translate.gate.toolkits.tilelang.launches")
