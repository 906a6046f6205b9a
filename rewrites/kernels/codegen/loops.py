"""Emit a loop nest whose innermost loop works on a vector at a time."""

from collections import defaultdict
from contextlib import nullcontext

from rewrites.kernels.codegen.arithmetic import across_lanes, operate
from rewrites.kernels.codegen.builder import I64, Type, Value
from rewrites.kernels.codegen.evaluator import Body, Evaluator
from rewrites.kernels.codegen.memory import runs
from rewrites.kernels.ir.domain import static_size
from rewrites.kernels.ir.expr import identity, split_offset, walk
from rewrites.kernels.ir.schedule import Loop
from rewrites.kernels.ir.statements import Store, loop_indices

# Up to this many entries a loop is not worth a second, unmasked copy of its body.
COLD_SIZE = 64
# Routines past these numbers are called, to bound the time to compile them.
MAX_INLINED, MAX_INLINED_PER_KERNEL = 32, 100


class LoopEmitter:
    """The innermost loop runs on whole vectors, then on masked ones for what is left."""

    def __init__(self, evaluator: Evaluator, loop: Loop):
        self.ev, self.fn, self.loop = evaluator, evaluator.fn, loop
        self.indices = loop_indices(loop.domain)
        self.roots = loop.expressions()
        self.lanes = evaluator.body.lanes
        self.hot = self._plan_hot_body()
        # For stores that combine all lanes into one address: running vectors, by width.
        self.totals: dict[Store, dict[int, Value]] = {}

    def _plan_hot_body(self) -> Body | None:
        length = static_size(self.loop.domain[-1:])
        if static_size(self.loop.domain) <= COLD_SIZE or length < self.lanes:
            return None
        vectors = [expr for expr in walk(self.roots) if expr.step is None]
        routines = sum(expr.op == "routine" for expr in vectors)
        if routines > min(MAX_INLINED, MAX_INLINED_PER_KERNEL - self.fn.module.inlined):
            return Body(self.lanes)
        self.fn.module.inlined += routines
        # A routine, or a plain sum, is one chain of dependent instructions. It takes
        # two vectors side by side to keep the processor busy.
        is_chain = 0 < routines <= MAX_INLINED // 2 or len(vectors) <= 4
        doubles = is_chain and length > COLD_SIZE
        return Body(self.lanes * (1 + doubles), inlines=True)

    def emit(self, depth: int = 0) -> None:
        ev, fn, domain = self.ev, self.fn, self.loop.domain
        ev.evaluate(self.roots, depth)
        if not domain:
            for store in self.loop.stores:
                self._write(store, ev.values[store.value])
            return
        totals = {
            store: store.combine
            for store in self.loop.stores
            if store.combine and store.address.level == depth
        }
        for store, combine in totals.items():
            start = identity(combine, store.value.dtype)
            self.totals[store] = {
                lanes: fn.variable(Type.of(start.dtype, lanes).constant(start.value))
                for lanes in sorted({self.lanes, (self.hot or ev.body).lanes})
            }
        if depth == len(domain) - 1:
            self._innermost()
        else:
            with fn.loop(ev.values[domain[depth]]) as index, ev.scope():
                ev.values[self.indices[depth]] = index
                self.emit(depth + 1)
        for store, combine in totals.items():
            for lanes, total in self.totals[store].items():
                vector = fn.load(Type.of(store.value.dtype, lanes), total)
                self._write(store, across_lanes(fn, combine, store.value.dtype, vector))

    def _innermost(self) -> None:
        fn, length = self.fn, self.loop.domain[-1]
        stop = self.ev.values[length]
        done = I64.constant(0)
        if self.hot:
            done = fn.binary("and", stop, I64.constant(-self.hot.lanes))
            with fn.loop(done, self.hot.lanes) as start:
                self._body(start, self.hot)
            if length.value is not None and length.value % self.hot.lanes == 0:
                return
        with fn.loop(stop, self.lanes, done) as start:
            left = fn.splat(fn.binary("sub", stop, start), self.lanes)
            mask = fn.binary("icmp slt", I64.vector(range(self.lanes)), left)
            is_whole = length.value is not None and length.value % self.lanes == 0
            self._body(start, Body(self.lanes, None if is_whole else mask))

    def _body(self, start: Value, body: Body) -> None:
        ev = self.ev
        with ev.scope(body):
            ev.values[self.indices[-1]] = start
            ev.evaluate(self.roots)
            scattered = []
            # The next row could not read back a masked store until it has settled.
            revisits = body.mask is not None and len(self.loop.domain) > 1
            for store in self.loop.stores:
                if store in self.totals:
                    self._accumulate(store, self.totals[store][body.lanes])
                elif store.address.step == 1 and not (revisits and store.combine):
                    self._write(store, ev.vector(store.value), body.mask)
                else:
                    scattered.append(store)
            for row in self._rows(scattered):
                self._scatter(row)

    def _write(self, store: Store, value: Value, mask: Value | None = None) -> None:
        address = self.ev.values[store.address]
        self.ev.memory(store.buffer).write(address, value, store.combine, mask)

    def _accumulate(self, store: Store, total: Value) -> None:
        ev, fn, value, mask = self.ev, self.fn, store.value, self.ev.body.mask
        old = fn.load(Type.of(value.dtype, ev.body.lanes), total)
        if store.combine == "add" and value.op == "mul" and value.is_float:
            new = operate(fn, "fmuladd", value.dtype, *map(ev.vector, value.args), old)
        else:
            new = operate(fn, store.combine or "", value.dtype, old, ev.vector(value))
        fn.store(new if mask is None else fn.select(mask, new, old), total)

    def _rows(self, stores: list[Store]) -> list[list[Store]]:
        """Group the stores that write neighbouring entries."""
        by_base: dict[tuple, dict[int, Store]] = defaultdict(dict)
        alone = []
        for store in stores:
            base, offset = split_offset(store.address)
            neighbours = by_base[store.buffer, base, store.combine]
            if neighbours.setdefault(offset, store) is not store:
                alone.append([store])
        return alone + [
            [neighbours[offset] for offset in run]
            for neighbours in by_base.values()
            for run in runs(list(neighbours), self.ev.body.lanes)
        ]

    def _scatter(self, row: list[Store]) -> None:
        """Write lane after lane, since their addresses may coincide."""
        ev, fn, first, mask = self.ev, self.fn, row[0], self.ev.body.mask
        memory, addresses = ev.memory(first.buffer), ev.addresses(first.address)
        columns = [ev.vector(store.value) for store in row]
        if len(row) > 1:
            values = memory.transpose_to_rows(columns)
        else:
            values = [fn.lane(columns[0], lane) for lane in range(len(addresses))]
        for lane, (address, value) in enumerate(zip(addresses, values, strict=True)):
            with nullcontext() if mask is None else fn.when(fn.lane(mask, lane)):
                memory.write(address, value, first.combine)
