"""Emit a loop nest whose innermost loop works on a vector at a time."""

from collections import defaultdict
from contextlib import nullcontext

from rewrites.kernels.codegen.arithmetic import across_lanes, operate
from rewrites.kernels.codegen.builder import I64, Type, Value
from rewrites.kernels.codegen.evaluator import Evaluator
from rewrites.kernels.codegen.memory import runs
from rewrites.kernels.ir.domain import static_size
from rewrites.kernels.ir.expr import identity, split_offset
from rewrites.kernels.ir.schedule import Loop
from rewrites.kernels.ir.statements import Store, loop_indices

# Up to this many entries, one masked body serves the whole loop, and calls its routines.
COLD_SIZE = 64


class LoopEmitter:
    def __init__(self, evaluator: Evaluator, loop: Loop):
        self.ev, self.fn, self.loop = evaluator, evaluator.fn, loop
        self.indices = loop_indices(loop.domain)
        self.roots = loop.expressions()
        # Stores that combine all lanes into one address, with their running vectors.
        self.totals: dict[Store, Value] = {}

    def emit(self, depth: int = 0) -> None:
        ev, domain = self.ev, self.loop.domain
        ev.evaluate(self.roots, depth)
        if not domain:
            for store in self.loop.stores:
                self._write(store, ev.values[store.value])
            return
        totals = [
            store
            for store in self.loop.stores
            if store.combine and store.address.level == depth
        ]
        for store in totals:
            start = ev.vector(identity(store.combine or "", store.value.dtype))
            self.totals[store] = self.fn.variable(start)
        if depth == len(domain) - 1:
            self._innermost()
        else:
            with self.fn.loop(ev.values[domain[depth]]) as index, ev.scope():
                ev.values[self.indices[depth]] = index
                self.emit(depth + 1)
        for store in totals:
            dtype = store.value.dtype
            lanes = self.fn.load(Type.of(dtype, ev.lanes), self.totals[store])
            self._write(store, across_lanes(self.fn, store.combine or "", dtype, lanes))

    def _innermost(self) -> None:
        fn, lanes, length = self.fn, self.ev.lanes, self.loop.domain[-1]
        stop = self.ev.values[length]
        has_rest = length.value is None or length.value % lanes

        def mask(start: Value) -> Value:
            left = fn.splat(fn.binary("sub", stop, start), lanes)
            return fn.binary("icmp slt", I64.vector(range(lanes)), left)

        if static_size(self.loop.domain) <= COLD_SIZE:
            with fn.loop(stop, lanes) as start:
                self._body(start, mask(start) if has_rest else None, is_hot=False)
            return
        whole = fn.binary("and", stop, I64.constant(-lanes))
        with fn.loop(whole, lanes) as start:
            self._body(start, None, is_hot=True)
        if has_rest:
            with fn.when(fn.binary("icmp slt", whole, stop)):
                self._body(whole, mask(whole), is_hot=False)

    def _body(self, start: Value, mask: Value | None, is_hot: bool) -> None:
        ev = self.ev
        with ev.scope(mask, is_hot):
            ev.values[self.indices[-1]] = start
            ev.evaluate(self.roots)
            scattered = []
            for store in self.loop.stores:
                if store in self.totals:
                    self._accumulate(store)
                elif store.address.step == 1:
                    self._write(store, ev.vector(store.value), mask)
                else:
                    scattered.append(store)
            for row in self._rows(scattered):
                self._scatter(row)

    def _write(self, store: Store, value: Value, mask: Value | None = None) -> None:
        address = self.ev.values[store.address]
        self.ev.memory[store.buffer].write(address, value, store.combine, mask)

    def _accumulate(self, store: Store) -> None:
        ev, fn, value = self.ev, self.fn, store.value
        old = fn.load(Type.of(value.dtype, ev.lanes), self.totals[store])
        if store.combine == "add" and value.op == "mul" and value.is_float:
            new = operate(fn, "fmuladd", value.dtype, *map(ev.vector, value.args), old)
        else:
            new = operate(fn, store.combine or "", value.dtype, old, ev.vector(value))
        fn.store(
            new if ev.mask is None else fn.select(ev.mask, new, old), self.totals[store]
        )

    def _rows(self, stores: list[Store]) -> list[list[Store]]:
        """Group the stores that write neighbouring entries."""
        by_base: dict[tuple, dict[int, Store]] = defaultdict(dict)
        alone = []
        for store in stores:
            base, offset = split_offset(store.address)
            if (
                by_base[store.buffer, base, store.combine].setdefault(offset, store)
                is not store
            ):
                alone.append([store])
        return alone + [
            [by_offset[offset] for offset in run]
            for by_offset in by_base.values()
            for run in runs(list(by_offset), min(self.ev.lanes, 8))
        ]

    def _scatter(self, row: list[Store]) -> None:
        """Write lane after lane, since their addresses may coincide."""
        ev, fn, first = self.ev, self.fn, row[0]
        memory, addresses = ev.memory[first.buffer], ev.addresses(first.address)
        columns = [ev.vector(store.value) for store in row]
        if len(row) > 1:
            rows, row_mask = memory.transpose_to_rows(columns)
        else:
            rows, row_mask = [fn.lane(columns[0], i) for i in range(ev.lanes)], None
        for lane, (address, value) in enumerate(zip(addresses, rows, strict=True)):
            with nullcontext() if ev.mask is None else fn.when(fn.lane(ev.mask, lane)):
                memory.write(address, value, first.combine, row_mask)
