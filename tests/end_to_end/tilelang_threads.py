"""Kernels that program threads. Each `try_` function gives a kernel's result, and what torch makes of the same."""

import tilelang
import tilelang.language as T
import torch

f32, i32 = T.float32, T.int32


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).cuda()


def integers(high, *shape):
    return torch.randint(high, shape, generator=torch.Generator().manual_seed(0), dtype=torch.int32).cuda()


@tilelang.jit(out_idx=[-1])
def row_products(M, K, rows, parts, width=4):
    @T.prim_func
    def main(A: T.Tensor((M, K), f32), X: T.Tensor((K,), f32), Y: T.Tensor((2, M), f32)):
        with T.Kernel(T.ceildiv(M, rows), threads=(parts, rows)) as block:
            part, row = T.get_thread_binding(0), T.get_thread_binding(1)
            piece = T.alloc_local((width,), f32)
            own = T.alloc_local((1,), f32)
            whole = T.alloc_local((1,), f32)
            totals = T.alloc_shared((rows,), f32)
            T.clear(own)
            if part == 0:
                totals[row] = 0
            for step in T.serial(T.ceildiv(K, parts * width)):
                start = (step * parts + part) * width
                T.copy(A[block * rows + row, start : start + width], piece)
                for k in T.serial(width):
                    own[0] += piece[k] * X[start + k]
            T.sync_threads()
            T.atomic_add(totals[row], own[0])
            T.sync_threads()
            Y[0, block * rows + row] = totals[row]
            with T.attr(
                T.comm_reducer(lambda a, b: a + b, [f32(0)]), "reduce_scope", T.reinterpret(T.uint64(0), "handle")
            ):
                T.evaluate(T.tvm_thread_allreduce(T.uint32(1), own[0], True, whole[0], part, dtype="handle"))
            Y[1, block * rows + row] = whole[0]

    return main


def try_sums_between_threads():
    a, x = normal(14, 100), normal(100, seed=1)
    return row_products(14, 100, 3, 8)(a, x), (a @ x).repeat(2, 1)


@tilelang.jit(out_idx=[-1])
def exchanges(N):
    @T.prim_func
    def main(X: T.Tensor((N,), i32), Y: T.Tensor((11, N), i32)):
        with T.Kernel(N // 96, threads=96) as block:
            at = block * 96 + T.get_thread_binding()
            x = X[at]
            Y[0, at] = T.shfl_xor(x, 5)
            Y[1, at] = T.shfl_down(x, 3, 8)
            Y[2, at] = T.shfl_up(x, 2)
            Y[3, at] = T.shfl_sync(x, x, 16)
            Y[4, at] = T.warp_reduce_sum(x)
            Y[5, at] = T.warp_reduce_min(x)
            Y[6, at] = T.any_sync(x == 7)
            Y[7, at] = T.all_sync(x != 9)
            Y[8, at] = T.ballot(x > 30) >> 1
            Y[9, at] = T.syncthreads_count(x > 30)
            Y[10, at] = T.get_warp_idx() * 100 + T.get_lane_idx()

    return main


def try_shuffles_and_votes():
    x = integers(50, 192)
    warps, lane = x.view(-1, 32), torch.arange(32).cuda()
    rows = [
        warps[:, lane ^ 5],
        warps[:, torch.where(lane % 8 < 5, lane + 3, lane)],
        warps[:, torch.where(lane >= 2, lane - 2, lane)],
        warps.gather(1, lane // 16 * 16 + warps % 16),
        warps.sum(1, keepdim=True),
        warps.amin(1, keepdim=True),
        (warps == 7).any(1, keepdim=True),
        (warps != 9).all(1, keepdim=True),
        ((warps > 30).long() << lane).sum(1, keepdim=True) >> 1,
        (x > 30).view(2, 96).sum(1).repeat_interleave(3)[:, None],
        torch.arange(6).cuda()[:, None] % 3 * 100 + lane,
    ]
    return exchanges(192)(x), torch.stack([row.int().expand(6, 32).flatten() for row in rows])


@tilelang.jit(out_idx=[-1])
def block_maxima(M, N):
    @T.prim_func
    def main(X: T.Tensor((M, N), f32), Y: T.Tensor((M, 2), f32)):
        with T.Kernel(M, threads=128) as row:
            thread = T.get_thread_binding()
            of_warps = T.alloc_shared((4,), f32)
            tree = T.alloc_shared((128,), f32)
            best = T.alloc_var(f32, init=-T.infinity(f32))
            for column in T.serial(thread, N, 128):
                best = T.max(best, X[row, column])
            tree[thread] = best
            best = T.warp_reduce_max(best)
            if thread % 32 == 0:
                of_warps[thread // 32] = best
            T.sync_threads()
            for level in T.serial(7):
                if thread < 64 >> level:
                    tree[thread] = T.max(tree[thread], tree[thread + (64 >> level)])
                T.sync_threads()
            if thread == 0:
                Y[row, 0] = T.max(T.max(of_warps[0], of_warps[1]), T.max(of_warps[2], of_warps[3]))
                Y[row, 1] = tree[0]

    return main


def try_reductions_through_shared_memory():
    x = normal(3, 300) - 5
    return block_maxima(3, 300)(x), x.amax(1, keepdim=True).repeat(1, 2)


@tilelang.jit
def histogram(N, bins):
    @T.prim_func
    def main(X: T.Tensor((N,), i32), Counts: T.Tensor((bins,), i32)):
        with T.Kernel(2, threads=64) as block:
            thread = T.get_thread_binding()
            counts = T.alloc_shared((bins,), i32)
            T.clear(counts)
            T.sync_threads()
            for at in T.serial(block * 64 + thread, N, 128):
                T.atomic_add(counts[X[at]], 1)
            T.sync_threads()
            for at in T.serial(thread, bins, 64):
                T.atomic_add(Counts[at], counts[at])

    return main


def try_a_histogram():
    x, counts = integers(100, 500), torch.zeros(100, dtype=torch.int32).cuda()
    histogram(500, 100)(x, counts)
    return counts, torch.bincount(x, minlength=100).int()


@tilelang.jit(out_idx=[-1])
def scans(M, N):
    @T.prim_func
    def main(X: T.Tensor((M, N), f32), Y: T.Tensor((M, N), f32)):
        with T.Kernel(T.ceildiv(M, 32), threads=32) as block:
            row = block * 32 + T.get_thread_binding()
            if row >= M:
                T.thread_return()
            values = T.alloc_local((N,), f32)
            kept = T.alloc_local((N,), f32)
            count = T.alloc_var(i32, init=0)
            T.copy(X[row, :], values)
            T.clear(kept)
            for k in T.serial(N - 1):
                values[k + 1] = values[k + 1] + values[k]
            for k in T.serial(N):
                if values[k] > 0:
                    kept[count] = values[k]
                    count += 1
            T.copy(kept, Y[row, :])

    return main


def try_loops_that_carry_values():
    x = normal(40, 6)
    sums = x.cumsum(1)
    order = (sums <= 0).int().argsort(dim=1, stable=True)
    return scans(40, 6)(x), sums.relu().gather(1, order)


@tilelang.jit(out_idx=[-1])
def reversed_in_fours(M):
    @T.prim_func
    def main(X: T.Tensor((M, 64), f32), Y: T.Tensor((M, 64), f32)):
        with T.Kernel(M // 8, threads=32) as block:
            four = T.alloc_local((4,), f32)
            tile = T.alloc_shared((8, 64), f32)
            for i, j in T.Parallel(8, 16):
                for k in T.vectorized(4):
                    four[k] = X[block * 8 + i, j * 4 + k]
                for k in T.serial(4):
                    tile[i, j * 4 + k] = four[3 - k]
            T.copy(tile, Y[block * 8, 0])

    return main


def try_an_array_in_a_parallel_loop():
    x = normal(16, 64)
    return reversed_in_fours(16)(x), x.view(16, 16, 4).flip(2).view(16, 64)


@tilelang.jit(out_idx=[-1])
def product_by_roles(M, N, K, stages=2):
    @T.prim_func
    def main(A: T.Tensor((M, K), T.float16), B: T.Tensor((K, N), T.float16), C: T.Tensor((M, N), f32)):
        with T.Kernel(N // 64, M // 64, threads=256) as (x, y):
            a = T.alloc_shared((stages, 64, 64), T.float16)
            b = T.alloc_shared((stages, 64, 64), T.float16)
            total = T.alloc_fragment((64, 64), f32)
            full = T.alloc_barrier([128] * stages)
            free = T.alloc_barrier([128] * stages)
            with T.ws(0):
                T.clear(total)
            for k in T.serial(K // 64):
                slot = k % stages
                with T.ws(1):
                    T.mbarrier_wait_parity(free[slot], (k // stages + 1) % 2)
                    T.tma_copy(A[y * 64 : y * 64 + 64, k * 64 : k * 64 + 64], a[slot, :, :], barrier=full[slot])
                    T.tma_copy(B[k * 64 : k * 64 + 64, x * 64 : x * 64 + 64], b[slot, :, :], barrier=full[slot])
                    T.mbarrier_arrive(full[slot])
                with T.ws(0):
                    T.mbarrier_wait_parity(full[slot], k // stages & 1)
                    T.wgmma_gemm(a[slot, :, :], b[slot, :, :], total)
                    T.wait_wgmma(0)
                    T.mbarrier_arrive(free[slot])
            with T.ws(0):
                T.copy(total, C[y * 64, x * 64])

    return main


def try_named_roles():
    a, b = (integers(5, *shape).half() - 2 for shape in ((64, 448), (448, 128)))
    return product_by_roles(64, 128, 448, 3)(a, b), a.float() @ b.float()


@tilelang.jit(out_idx=[-1])
def scheduled(M, N, workers):
    @T.prim_func
    def main(X: T.Tensor((M, N), f32), Y: T.Tensor((2, M, N), f32)):
        with T.Kernel(workers, threads=64) as block:
            tiles = T.PersistentTileScheduler(M // 4, N // 8, num_workers=workers, swizzle_size=2)
            tiles.init(block)
            while tiles.valid():
                top, left = tiles.m_idx * 4, tiles.n_idx * 8
                if T.get_thread_binding() < 32:
                    for i, j in T.Parallel(4, 8):
                        Y[0, top + i, left + j] = X[top + i, left + j] * 2
                else:
                    for i, j in T.Parallel(4, 8):
                        Y[1, top + i, left + j] = X[top + i, left + j] + 1
                tiles.next_tile()

    return main


def try_a_scheduler_with_roles_by_index():
    x = normal(12, 24)
    return scheduled(12, 24, 4)(x), torch.stack([x * 2, x + 1])


@tilelang.jit(out_idx=[-1])
def product_by_two_loops(M, N, K, stages=2):
    @T.prim_func
    def main(A: T.Tensor((M, K), T.float16), B: T.Tensor((K, N), T.float16), C: T.Tensor((M, N), f32)):
        with T.Kernel(N // 64, M // 64, threads=256) as (x, y):
            a = T.alloc_shared((stages, 64, 64), T.float16)
            b = T.alloc_shared((stages, 64, 64), T.float16)
            sums = T.alloc_fragment((64, 64), f32)
            loaded = T.alloc_barrier([128] * stages)
            used = T.alloc_barrier([128] * stages)
            if T.get_thread_binding() >= 128:
                for step in T.serial(K // 64):
                    T.mbarrier_wait_parity(used[step % stages], (step // stages & 1) ^ 1)
                    slot, k = step % stages, step * 64
                    T.tma_copy(A[y * 64 : y * 64 + 64, k : k + 64], a[slot, :, :], barrier=loaded[slot])
                    T.tma_copy(B[k : k + 64, x * 64 : x * 64 + 64], b[slot, :, :], barrier=loaded[slot])
                    T.mbarrier_arrive(loaded[step % stages])
            else:
                T.clear(sums)
                for step in T.serial(K // 64):
                    T.mbarrier_wait_parity(loaded[step % stages], step // stages & 1)
                    T.gemm(a[step % stages, :, :], b[step % stages, :, :], sums)
                    T.mbarrier_arrive(used[step % stages])
                T.copy(sums, C[y * 64, x * 64])

    return main


def try_roles_with_a_loop_each():
    a, b = (integers(5, *shape).half() - 2 for shape in ((128, 320), (320, 64)))
    return product_by_two_loops(128, 64, 320)(a, b), a.float() @ b.float()


@tilelang.jit(out_idx=[-1])
def shares_of_the_total(blocks):
    @T.prim_func
    def main(X: T.Tensor((blocks, 64), f32), Sums: T.Tensor((blocks,), f32), Y: T.Tensor((blocks, 64), f32)):
        with T.Kernel(blocks, threads=64) as block:
            row = T.alloc_fragment((64,), f32)
            sums = T.alloc_fragment((blocks,), f32)
            total = T.alloc_fragment((1,), f32)
            T.device_assert(block < blocks, "no such row")
            T.copy(X[block, :], row)
            T.reduce_sum(row, total, dim=0)
            Sums[block] = total[0]
            T.sync_grid()
            T.copy(Sums, sums)
            T.reduce_sum(sums, total, dim=0)
            for i in T.Parallel(64):
                Y[block, i] = row[i] / total[0]

    return main


def try_a_barrier_for_the_grid():
    x = normal(4, 64).abs()
    return shares_of_the_total(4)(x, torch.zeros_like(x[:, 0].contiguous())), x / x.sum()


def shares_with_the_sums_over_the_input():
    x = normal(4, 64).abs()
    want = x / x.sum()
    return shares_of_the_total(4)(x, x.view(-1)[:4]), want


@tilelang.jit(out_idx=[-1])
def shuffled_across_a_barrier(blocks):
    @T.prim_func
    def main(X: T.Tensor((blocks, 64), f32), Y: T.Tensor((blocks, 64), f32)):
        with T.Kernel(blocks, threads=64) as block:
            shuffled = T.alloc_shared((64,), f32)
            thread = T.get_thread_binding()
            shuffled[thread * 5 % 64] = X[block, thread]
            T.sync_grid()
            Y[block, thread] = shuffled[thread]

    return main


def try_a_scattered_buffer_across_a_barrier_for_the_grid():
    x = normal(4, 64)
    return shuffled_across_a_barrier(4)(x), x[:, [n * 13 % 64 for n in range(64)]]
