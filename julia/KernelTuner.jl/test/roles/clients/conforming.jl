# A program for `ktune-bridge --check`. It uses ask and tell, a function in the host, and the device role.
using KernelTuner

result = tune(p -> abs(p.x - 3) + 1, (x=1:6,); restrictions=p -> p.x != 2)
@assert result.configuration.x == 3 && length(result.table) == 5

fill_with!(x, ::Val{V}) where {V} = fill!(x, V)
@assert run_kernel(fill_with!, ([0],), (V=7,)) == [[7]]
