"""What a worker has loaded for an emitted cuTile file."""

PRELOAD = ("translate.gate.toolkits.launchers", "translate.gate.toolkits.cutile.launches")
