# Tune the block size of a cache-blocked transpose. It is a plain function, so it needs no other package.
using KernelTuner

function blocked_transpose!(B, A, ::Val{ROWS}, ::Val{COLUMNS}) where {ROWS,COLUMNS}
    m, n = size(A)
    for j0 in 1:COLUMNS:n, i0 in 1:ROWS:m
        for j in j0:min(j0 + COLUMNS - 1, n), i in i0:min(i0 + ROWS - 1, m)
            @inbounds B[j, i] = A[i, j]
        end
    end
end

A = rand(Float32, 1024, 1024)
B = zeros(Float32, 1024, 1024)

results, env = tune_kernel(
    blocked_transpose!, (B, A), (ROWS=[4, 16, 64, 1024], COLUMNS=[1, 8, 64]);
    restrictions="ROWS * COLUMNS <= 2^13",
    answer=(permutedims(A), nothing),
    metrics=["GB/s" => p -> 2 * sizeof(A) / (p.time * 1e6)],
)

best = env["best_config"]
println("Best: ROWS=$(best["ROWS"]), COLUMNS=$(best["COLUMNS"])")
