"""Kernels on 4-bit elements and scales. Each `try_` function gives a kernel's result, and what torch makes of it."""

import tilelang
import tilelang.language as T
import torch

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def random_bytes(*shape, low=0, high=256, seed=0):
    return torch.randint(low, high, shape, generator=torch.Generator().manual_seed(seed), dtype=torch.uint8)


def nibbles(pairs):
    return torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2).long()


@tilelang.jit(out_idx=[-1])
def dequantize(M, N, block, dtype=T.float4_e2m1fn):
    @T.prim_func
    def main(X: T.Tensor((M, N), dtype), S: T.Tensor((M,), T.float8_e8m0fnu), Y: T.Tensor((M, N), T.float32)):
        with T.Kernel(T.ceildiv(M, block), T.ceildiv(N, block), threads=32) as (row, column):
            held = T.alloc_shared((block, block), dtype)
            T.copy(X[row * block, column * block], held)
            for i, j in T.Parallel(block, block):
                scale = T.float32(S[row * block + i])
                Y[row * block + i, column * block + j] = T.float32(held[i, j]) * scale

    return main


def _scales(count):
    bits = random_bytes(count, low=120, high=135, seed=1)
    return bits.view(torch.float8_e8m0fnu).cuda(), torch.exp2(bits.float() - 127)[:, None]


def try_a_dtype_parameter_of_4_bits():
    pairs, (scales, factors) = random_bytes(40, 24), _scales(40)
    found = dequantize(40, 48, 32)(pairs.cuda().view(torch.float4_e2m1fn_x2), scales)
    return found, E2M1[nibbles(pairs)] * factors


def try_the_same_parameter_of_16_bits():
    values, (scales, factors) = random_bytes(40, 48).half(), _scales(40)
    return dequantize(40, 48, 32, T.float16)(values.cuda(), scales), values.float() * factors


@tilelang.jit
def quantize(M, N, block, has_4_bits):
    dtype = T.float4_e2m1fn if has_4_bits else T.float16

    @T.prim_func
    def main(X: T.Tensor((M, N), T.float32), Y: T.Tensor((M, N), dtype)):
        with T.Kernel(T.ceildiv(M, block), T.ceildiv(N, block), threads=32) as (row, column):
            for i, j in T.Parallel(block, block):
                Y[row * block + i, column * block + j] = X[row * block + i, column * block + j] / 2

    return main


def try_a_store_of_pairs():
    pairs, found = random_bytes(40, 24), torch.zeros(40, 24, dtype=torch.int8).cuda()
    quantize(40, 48, 32, True)((E2M1[nibbles(pairs)] * 2.1).cuda(), found)
    return found, pairs.view(torch.int8)


def try_the_other_side_of_a_choice():
    values, found = random_bytes(40, 48).float(), torch.zeros(40, 48).half().cuda()
    quantize(40, 48, 32, False)(values.cuda(), found)
    return found, (values / 2).half()


@tilelang.jit(out_idx=[-1])
def odd_integers(N):
    @T.prim_func
    def main(X: T.Tensor((2 * N,), T.int4), U: T.Tensor((2 * N,), "uint4"), Z: T.Tensor((N,), T.int32)):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(N):
                Z[i] = T.int32(X[2 * i + 1]) * 100 + T.int32(U[i])

    return main


def try_integers_one_at_a_time():
    pairs = random_bytes(64)
    signed = (nibbles(pairs) ^ 8) - 8
    found = odd_integers(64)(pairs.view(torch.int8).cuda(), pairs.cuda())
    return found, (signed[1::2] * 100 + nibbles(pairs)[:64]).int()


@tilelang.jit(out_idx=[-1])
def nvfp4_product(K):
    @T.prim_func
    def main(
        A: T.Tensor((128, K), T.float4_e2m1fn),
        B: T.Tensor((128, K), T.float4_e2m1fn),
        SA: T.Tensor((128, K // 64), T.uint32),
        SB: T.Tensor((128, K // 64), T.uint32),
        C: T.Tensor((128, 128), T.float32),
    ):
        with T.Kernel(1, threads=128):
            a, b = T.alloc_shared((128, 64), T.float4_e2m1fn), T.alloc_shared((128, 64), T.float4_e2m1fn)
            sa, sb = T.alloc_shared((128, K // 64), T.uint32), T.alloc_shared((128, K // 64), T.uint32)
            total = T.alloc_fragment((128, 128), T.float32)
            T.copy(SA, sa)
            T.copy(SB, sb)
            T.clear(total)
            for k in T.serial(K // 64):
                T.copy(A[0, k * 64], a)
                T.copy(B[0, k * 64], b)
                T.mma_gemm_blockscaled(
                    a, b, total, sa, sb, transpose_B=True, k_start=k * 64, sf_a_granularity_k=16, sf_b_granularity_k=16
                )
            T.copy(total, C)

    return main


def product_with_reference():
    pairs = [random_bytes(128, 64, seed=seed) for seed in (0, 1)]
    bits = [random_bytes(128, 8, low=0x30, high=0x40, seed=seed) for seed in (2, 3)]
    scales = [each.view(torch.float8_e4m3fn).float().repeat_interleave(16, 1) for each in bits]
    a, b = (E2M1[nibbles(each)] * scale for each, scale in zip(pairs, scales, strict=True))
    tensors = [*(each.view(torch.int8) for each in pairs), *(each.view(torch.uint32) for each in bits)]
    return nvfp4_product(128)(*(each.cuda() for each in tensors)), a @ b.T
