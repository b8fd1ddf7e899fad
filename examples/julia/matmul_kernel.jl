using KernelAbstractions

# C = A * B, with one work-group for each tile of C. The sizes must be multiples of TILE.
@kernel function matmul!(C, @Const(A), @Const(B), ::Val{TILE}=Val(16)) where {TILE}
    row, column = @index(Global, NTuple)
    i, j = @index(Local, NTuple)

    a = @localmem eltype(C) (TILE, TILE)
    b = @localmem eltype(C) (TILE, TILE)
    total = @private eltype(C) 1
    @inbounds total[1] = 0

    for offset in 0:TILE:size(A, 2)-1
        @inbounds a[i, j] = A[row, offset+j]
        @inbounds b[i, j] = B[offset+i, column]
        @synchronize
        partial = zero(eltype(C))
        for k in 1:TILE
            @inbounds partial += a[i, k] * b[k, j]
        end
        @inbounds total[1] += partial
        @synchronize
    end

    @inbounds C[row, column] = total[1]
end
