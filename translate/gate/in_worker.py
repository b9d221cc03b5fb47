"""What the gate runs in workers. Here these are only names, so that the command loads no torch."""

from typing import TYPE_CHECKING

from translate.workers.remote import Name

if TYPE_CHECKING:
    from translate.gate.finders.factory.harvest import Harvester as Harvester
    from translate.gate.finders.factory.side import FactorySide as FactorySide
    from translate.gate.finders.factory.source import FactorySource as FactorySource
    from translate.gate.finders.function.side import FunctionSide as FunctionSide
    from translate.gate.finders.function.source import FunctionSource as FunctionSource
    from translate.gate.finders.function.translation import TranslationSide as TranslationSide
    from translate.gate.finders.host_calls.seen import CallWatcher as CallWatcher
    from translate.gate.finders.host_calls.side import HostSide as HostSide
    from translate.gate.finders.host_calls.source import HostSource as HostSource
    from translate.gate.finders.kernel.side import KernelSide as KernelSide
    from translate.gate.finders.kernel.source import KernelSource as KernelSource
    from translate.gate.finders.pointer.source import PointerSource as PointerSource
    from translate.gate.importing import Importer as Importer
    from translate.gate.side import LaunchSide as LaunchSide
    from translate.gate.side import Side as Side
    from translate.gate.traffic import traffic_by_class as traffic_by_class
    from translate.gate.trial_kernels import gpus as gpus
    from translate.gate.trial_kernels import toolchain_problem as toolchain_problem
else:
    CallWatcher = Name("translate.gate.finders.host_calls.seen:CallWatcher")
    FactorySide = Name("translate.gate.finders.factory.side:FactorySide")
    FactorySource = Name("translate.gate.finders.factory.source:FactorySource")
    FunctionSide = Name("translate.gate.finders.function.side:FunctionSide")
    FunctionSource = Name("translate.gate.finders.function.source:FunctionSource")
    Harvester = Name("translate.gate.finders.factory.harvest:Harvester")
    HostSide = Name("translate.gate.finders.host_calls.side:HostSide")
    HostSource = Name("translate.gate.finders.host_calls.source:HostSource")
    Importer = Name("translate.gate.importing:Importer")
    KernelSide = Name("translate.gate.finders.kernel.side:KernelSide")
    KernelSource = Name("translate.gate.finders.kernel.source:KernelSource")
    LaunchSide = Name("translate.gate.side:LaunchSide")
    PointerSource = Name("translate.gate.finders.pointer.source:PointerSource")
    Side = Name("translate.gate.side:Side")
    TranslationSide = Name("translate.gate.finders.function.translation:TranslationSide")
    traffic_by_class = Name("translate.gate.traffic:traffic_by_class")
    gpus = Name("translate.gate.trial_kernels:gpus")
    toolchain_problem = Name("translate.gate.trial_kernels:toolchain_problem")
