"""Asks the target what it can't run, and replays the graph with rules until nothing more can be mended."""

from __future__ import annotations

import dataclasses
import inspect
import logging
import math
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfrewrite.engine import matching
from tfrewrite.engine.analysis.cost import cost
from tfrewrite.engine.analysis.gradients import on_gradient_path
from tfrewrite.engine.branches import collected_branches
from tfrewrite.engine.graph import Backward, Graph, Node, Value
from tfrewrite.engine.legality import Legality
from tfrewrite.engine.outcome import Change, Failure, Outcome, Problem, Rejection, Rewrite
from tfrewrite.engine.registry import BUILTIN, Registry
from tfrewrite.engine.replay import Replay
from tfrewrite.engine.rule import Definition, Lowering, Rule, collected_notes
from tfrewrite.engine.site import Isolated, Site
from tfrewrite.report.errors import Bug, Decline, as_bug, cause_of_bug, gist, is_bug
from tfrewrite.report.log import log

#: How many rules may build on each other's output.
MAX_REWRITE_DEPTH = 12
_MAX_ROUNDS = 24
_MAX_USES_OF_A_LOWERING = 3
# The cost is only an estimate, so a later rule must bring it down to this share.
_CLEARLY_CHEAPER = 2 / 3

Rejected = dict[Node, Rejection]


class Mender:
    """Remembers its rewrites, so mending the same ops again, in another trace, is cheap and gives the same result."""

    def __init__(self, legality: Legality, registry: Registry, *, by_cost: bool = False) -> None:
        """With `by_cost`, a site gets the cheapest of the rules that fit it, and not the first."""
        self.by_cost = by_cost
        self.legality = legality
        self.registry = registry
        self._rewrites: dict[Any, Rewrite | Failure] = {}
        self._bans: dict[tuple[Definition, str, str], Failure] = {}
        self._in_progress: list[Any] = []

    def mend(self, graph: Graph, *, training: bool, rare_faults: bool = False) -> Outcome:
        with self.registry.in_force():
            job = _Job(self, graph, training)
            outcome = job.run()
            refused = any(not problem.rejection.gradient for problem in outcome.problems)
            return job.run() if rare_faults and not refused and job.mend_rare_faults() else outcome

    def ban(self, change: Change, failure: Failure) -> None:
        """Rolls back a change that failed its check: from now on, the next rule is tried in its place."""
        log.debug("rolled back: %s", failure)
        for node in change.mended:
            self._bans[(change.definition, *node.origin.place)] = failure

    def ban_on(self, definition: Definition, nodes: Sequence[Node]) -> Failure | None:
        bans = (self._bans.get((definition, *node.origin.place)) for node in nodes if self._bans)
        return next(filter(None, bans), None)

    @property
    def banned(self) -> set[str]:
        return {failure.rule for failure in self._bans.values()}

    @property
    def in_rewrite(self) -> bool:
        """Whether it is a rule's output that is being mended."""
        return bool(self._in_progress)

    def forget_rewrites(self) -> None:
        """For when the target turns out to reject more than it said."""
        self._rewrites.clear()

    def rewrite(
        self, rule: Rule, isolated: Isolated, differentiated: bool, most_cost: float = math.inf
    ) -> Rewrite | Failure:
        use = (rule, isolated.key, differentiated)
        if use in self._in_progress:
            return Failure(rule.name, "emits the op that it replaces")
        if len(self._in_progress) >= MAX_REWRITE_DEPTH:
            return Failure(rule.name, f"is more than {MAX_REWRITE_DEPTH} rewrites deep, which is the limit")
        key = (use, most_cost)
        own_key = (key, isolated.site.root)
        result = self._rewrites.get(key) or self._rewrites.get(own_key)
        if result is None:
            self._in_progress.append(use)
            try:
                result = self._build(rule, isolated, differentiated, most_cost)
            except Exception as error:  # A rule may be anyone's code.
                result = _failure(rule, error)
            finally:
                self._in_progress.pop()
            self._rewrites[own_key if isolated.site.looked_around else key] = result
        return result

    def _build(self, rule: Rule, isolated: Isolated, differentiated: bool, most_cost: float) -> Rewrite | Failure:
        site, target = isolated.site, self.legality.target

        def used_outputs(inputs: list[tf.Tensor]) -> list[tf.Tensor]:
            with tf.name_scope(rule.name if rule.name[0].isalnum() else "rule"):
                outputs = site.rewritten(rule, inputs, target.capabilities)
            if len(outputs) > len(site.root.outputs):
                raise _Misfit(f"returns {len(outputs)} tensors for an op with {len(site.root.outputs)}")
            return [_fitted(outputs[i] if i < len(outputs) else None, site.root.outputs[i], i) for i in site.used]

        with collected_notes() as notes, collected_branches() as branches:
            traced = isolated.trace(used_outputs, xla=target.capabilities.uses_xla)
        too_costly = lambda graph: most_cost < math.inf and cost(graph) > most_cost
        # Mending a graph only adds to it, and may take a conversion.
        inner = None if too_costly(traced) else self.mend(traced, training=differentiated)
        if inner is None or too_costly(inner.graph):
            return Failure(rule.name, "is not cheaper")
        for problem in inner.problems:
            if not problem.rejection.gradient:
                if problem.node.type == site.root.type:  # The other rules for it are listed once, by the caller.
                    own = [failure for failure in problem.failures if failure.rule == rule.name or failure.bug]
                    problem = dataclasses.replace(problem, failures=own)
                return Failure(rule.name, f"needs {problem.node.type} in turn ({problem.describe()})", bug=problem.bug)
        notes += [note for change in inner.changes for note in change.notes]
        return Rewrite(
            rule, isolated, inner.graph, list(dict.fromkeys(notes)), differentiated, tuple(branches.conditional)
        )


class _Job:
    """The mending of one graph. Each round makes one kind of change, then asks the target again."""

    def __init__(self, mender: Mender, graph: Graph, training: bool) -> None:
        self.mender = mender
        self.training = training
        self.outcome = Outcome(graph)
        self.failures: dict[Node, list[Failure]] = defaultdict(list)
        self.path: dict[Node, tuple[int, ...]] = {}
        self._xla = mender.legality.target.capabilities.uses_xla

    def run(self) -> Outcome:
        for rounds in range(_MAX_ROUNDS + 1):
            graph = self.outcome.graph
            self.path = on_gradient_path(graph) if self.training else {}
            rejected = self.mender.legality.rejected(graph, self.path, in_rewrite=self.mender.in_rewrite)
            for node, rejection in rejected.items() if log.isEnabledFor(logging.DEBUG) else ():
                log.debug("%s: %s is rejected: %s", node.origin.location, node.type, rejection.reason)
            if not rejected or rounds == _MAX_ROUNDS or not any(self._rounds(graph, rejected)):
                break
        left = {node: why for node, why in rejected.items() if not why.only_in_rewrites}
        self.outcome.problems = [p for node, why in left.items() for p in self._problems(node, why)]
        return self.outcome

    def mend_rare_faults(self) -> bool:
        graph = self.outcome.graph
        found = self.mender.legality.rare_faults(graph).items()
        faults = {node: why for node, why in found if not why.gradient or node in self.path}
        rules = [rule for tier in self.mender.registry.tiers for rule in tier if isinstance(rule, Rule)]
        return self._substitute(graph, faults, _op_sites(rules, graph, faults)) if faults else False

    def _rounds(self, graph: Graph, rejected: Rejected) -> Iterator[bool]:
        """Tries each kind of change in order of precedence, and tells for each whether it changed the graph."""
        for tier in self.mender.registry.tiers:
            rules = [definition for definition in tier if isinstance(definition, Rule)]
            yield self._substitute(graph, rejected, self._pattern_sites(rules, graph, rejected))
            for lowering in tier:
                if isinstance(lowering, Lowering):
                    yield self._lower(graph, rejected, lowering)
            yield self._substitute(graph, rejected, _op_sites(rules, graph, rejected))
        yield self._mend_custom_gradients(graph, rejected)

    def _pattern_sites(
        self, rules: list[Rule], graph: Graph, rejected: Rejected
    ) -> dict[Node, list[tuple[Rule, Site]]]:
        sites = defaultdict(list)
        for rule in (rule for rule in rules if rule.pattern):
            unmatched = {node for node in rejected if node.type in matching.op_types(rule)}
            if not unmatched:
                continue
            found, nearest_miss = matching.matches(rule, graph)
            for site in (site for site in found if any(node in rejected for node in site.nodes)):
                sites[site.root].append((rule, site))
                unmatched.difference_update(site.nodes)
            for node in unmatched:
                self.failures[node].append(Failure(rule.name, f"did not match: {nearest_miss}"))
        return sites

    def _substitute(self, graph: Graph, rejected: Rejected, sites: dict[Node, list[tuple[Rule, Site]]]) -> bool:
        if not sites:
            return False
        substitution = _Substitution(self, graph, rejected, sites)
        return self._adopt(substitution.retrace(graph, xla=self._xla), substitution.changes)

    def _lower(self, graph: Graph, rejected: Rejected, lowering: Lowering) -> bool:
        claimed = {node: why for node, why in rejected.items() if lowering.when(node)}
        uses = sum(change.definition is lowering for change in self.outcome.changes)
        if not claimed or uses >= _MAX_USES_OF_A_LOWERING:
            return False
        failure = self.mender.ban_on(lowering, list(claimed))
        if failure is None:
            try:
                with collected_notes() as notes:
                    lowered = _Lowered(lowering, claimed).retrace(graph, xla=self._xla)
                return self._adopt(lowered, [Change(lowering, claimed, notes, [])])
            except Exception as error:
                failure = _failure(lowering, error)
        for node in claimed:
            self.failures[node].append(failure)
        return False

    def _mend_custom_gradients(self, graph: Graph, rejected: Rejected) -> bool:
        backwards, changes = {}, []
        for node in rejected:
            if isinstance(node.backward, Backward):
                inner = self.mender.mend(node.backward.graph, training=False)
                backwards[node] = dataclasses.replace(node.backward, graph=inner.graph)
                changes += [dataclasses.replace(change, stage=None) for change in inner.changes]
        return bool(changes) and self._adopt(_NewGradients(backwards).retrace(graph, xla=self._xla), changes)

    def _adopt(self, graph: Graph, changes: list[Change]) -> bool:
        for change in changes:
            log.debug("rule %s replaces %s", change.definition.name, list(change.mended))
        if changes:
            self.outcome.graph = graph
            self.outcome.changes += changes
        return bool(changes)

    def _problems(self, node: Node, rejection: Rejection) -> list[Problem]:
        if rejection.gradient and isinstance(node.backward, Backward):
            inner = self.mender.mend(node.backward.graph, training=False).problems
            return [dataclasses.replace(p, rejection=dataclasses.replace(p.rejection, gradient=True)) for p in inner]
        return [Problem(node, rejection, self.failures[node])]


class _Substitution(Replay):
    """Puts a rewrite in the place of each site: the first that works, or a later one that is cheaper."""

    def __init__(self, job: _Job, stage: Graph, rejected: Rejected, sites: dict[Node, list[tuple[Rule, Site]]]) -> None:
        super().__init__()
        self._job, self._stage, self._rejected, self._sites = job, stage, rejected, sites
        self.changes: list[Change] = []

    def plain(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        if (chosen := self._chosen(node)) is None:
            return super().plain(node, inputs)
        rewrite, site, isolated = chosen
        mended, arguments = self._mended(rewrite.rule, site), [site.inputs[i] for i in isolated.variable]
        tried = [failure for member in mended for failure in self._job.failures[member]]
        self.changes.append(Change(rewrite.rule, mended, rewrite.notes, tried, rewrite, self._stage, node, arguments))
        # TensorFlow puts an op's control dependencies on its constants alone, and the rewrite has its own.
        constants = [value.node for value in site.inputs if value.node and value.node.type == "Const"]
        with self.after(*constants):
            outputs = Replay(node.origin).run(rewrite.graph, [self.values[value] for value in arguments])
        by_position = dict(zip(site.used, outputs))
        return [by_position.get(i) for i in range(len(node.outputs))]

    def _chosen(self, node: Node) -> tuple[Rewrite, Site, Isolated] | None:
        candidates = iter(self._sites.get(node, ()))
        for rule, site in candidates:
            result, isolated = self._tried(rule, site)
            if isinstance(result, Rewrite):
                break
            for member in self._mended(rule, site):
                self._job.failures[member].append(result)
        else:
            return None
        best, mender = (result, site, isolated), self._job.mender
        for rival, other in candidates if mender.by_cost else ():
            if mender.registry.are_peers(rule, rival) and other.nodes == site.nodes:
                cheaper, isolated = self._tried(rival, other, _CLEARLY_CHEAPER * cost(best[0].graph))
                # A note tells of something that the rewrite does otherwise, which no gain in speed pays for.
                if isinstance(cheaper, Rewrite) and set(cheaper.notes) <= set(best[0].notes):
                    if cost(cheaper.graph) < cost(best[0].graph):
                        log.debug("rule %s is cheaper than %s", rival.name, best[0].rule.name)
                        best = cheaper, other, isolated
        return best

    def _tried(self, rule: Rule, site: Site, most_cost: float = math.inf) -> tuple[Rewrite | Failure, Isolated]:
        mender, mended = self._job.mender, self._mended(rule, site)
        # The new inputs, because an earlier rewrite may have given them the shapes that a callback hid.
        isolated = Isolated(site, [self.values[value] for value in site.inputs])
        differentiated = site.root in self._job.path
        result = mender.ban_on(rule, list(mended)) or mender.rewrite(rule, isolated, differentiated, most_cost)
        if isinstance(result, Rewrite) and all(why.gradient for why in mended.values()):
            if mender.legality.rejected(result.graph, on_gradient_path(result.graph)):
                result = Failure(rule.name, "gives a gradient that the target can't run either")
        return result, isolated

    def _mended(self, rule: Rule, site: Site) -> Rejected:
        members = site.nodes if rule.pattern else [site.root]
        return {member: self._rejected[member] for member in members if member in self._rejected}


class _Lowered(Replay):
    def __init__(self, lowering: Lowering, claimed: Rejected) -> None:
        super().__init__()
        self._lowering, self._claimed = lowering, claimed
        self._tells_why = lowering.inline is not None and "rejection" in inspect.signature(lowering.inline).parameters

    def node(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        inline = self._lowering.inline if node.bodies else None
        why = {"rejection": self._claimed.get(node)} if self._tells_why else {}
        if inline is not None and (outputs := inline(node, inputs, self.run, **why)) is not None:
            return outputs
        enter = self._lowering.enter if node.bodies else None
        return super().node(node, inputs if enter is None else enter(node, inputs))

    def plain(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        outputs = self._lowering(node, inputs)
        return super().plain(node, inputs) if outputs is None else outputs

    def result(self, value: Value, new: Any) -> tf.Tensor:
        if isinstance(new, tf.Tensor) and new.dtype == value.dtype:
            return new
        if self._lowering.restore is None:
            raise Decline(f"the function returns a {value.dtype.name} tensor, which it can't give")
        return self._lowering.restore(new, value.dtype)


class _NewGradients(Replay):
    def __init__(self, backwards: dict[Node, Backward]) -> None:
        super().__init__()
        self._backwards = backwards

    def with_gradient(self, node: Node, inputs: list[Any], backward: Backward | Exception) -> Sequence[Any]:
        return super().with_gradient(node, inputs, self._backwards.get(node, backward))


class _Misfit(Exception):
    """A rule's output can't stand where the op's did."""


def _fitted(new: Any, old: Value, position: int) -> tf.Tensor:
    if new is None:
        raise Decline(f"it can't give the op's output {position}, which the graph uses")
    new = tf.convert_to_tensor(new, dtype_hint=old.dtype)
    if new.dtype != old.dtype:
        raise _Misfit(f"gives {new.dtype.name} where the op gives {old.dtype.name}")
    if not new.shape.is_compatible_with(old.shape):
        raise _Misfit(f"gives the shape {new.shape} where the op gives {old.shape}")
    new.set_shape(old.shape)
    return new


def _failure(definition: Definition, error: Exception) -> Failure:
    """The next rule is tried whatever this one raised, but a bug is called one, and keeps its traceback."""
    log.debug("rule %s gave no rewrite", definition.name, exc_info=error)
    if isinstance(error, Bug):
        raise error
    if isinstance(error, Decline):
        return Failure(definition.name, f"declined: {error}", bug=cause_of_bug(error))
    if isinstance(error, _Misfit):
        return Failure(definition.name, str(error), mismatch=True)
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    modules = [frame.f_globals.get("__name__", "") for frame in frames]
    calls, module = (Site.rewritten.__code__, Definition.__call__.__code__), str(definition.function.__module__)
    in_rule = [i for i, frame in enumerate(frames) if frame.f_code in calls or modules[i] == module]
    start = in_rule[0] if in_rule else max(i for i, name in enumerate(modules) if name.startswith("tfrewrite."))
    if not is_bug(error, since=start):
        return Failure(definition.name, f"raised {type(error).__name__}: {gist(error)}")
    ours = not in_rule or module.startswith(f"{BUILTIN}.")
    culprit = f"the rule {definition.name}" if in_rule else "tfrewrite"
    return Failure(definition.name, as_bug(error, culprit, ours=ours), bug=error)


def _op_sites(rules: list[Rule], graph: Graph, rejected: Rejected) -> dict[Node, list[tuple[Rule, Site]]]:
    by_op = defaultdict(list)
    for rule in rules:
        for op in rule.ops:
            by_op[op].append(rule)
    sites = defaultdict(list)
    for scope in graph.graphs():
        for node in scope.nodes:
            for rule in by_op.get(node.type, ()) if node in rejected else ():
                sites[node].append((rule, Site.of(node, rule.companions(node, scope) if rule.companions else ())))
    return sites
