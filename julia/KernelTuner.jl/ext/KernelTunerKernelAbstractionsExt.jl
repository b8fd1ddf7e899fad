module KernelTunerKernelAbstractionsExt

using KernelAbstractions: KernelAbstractions, @Const, @index, @kernel, Backend, CPU, Kernel
using KernelTuner: KernelTuner, KA, ProblemError

KA.cpu() = CPU()
KA.is_cpu(backend::Backend) = backend isa CPU
KA.allocate(backend::Backend, T::Type, length::Int) = KernelAbstractions.allocate(backend, T, (length,))

KA.backend_of(kernel::Kernel) = KernelAbstractions.backend(kernel)
function KA.backend_of(@nospecialize(array::AbstractArray))
    try
        return KernelAbstractions.get_backend(array)
    catch error
        # An array type that no backend claims is the host's.
        error isa ArgumentError ? CPU() : rethrow()
    end
end

function KA.select(backend::Backend, index::Int)
    count = isdefined(KernelAbstractions, :ndevices) ? KernelAbstractions.ndevices(backend) : 1
    0 <= index < count || throw(ProblemError("device=$index does not exist: $backend has $count, counted from 0."))
    return KernelAbstractions.device!(backend, index + 1)
end

function KA.synchronizer(backend::Backend)
    # JLArrays launches synchronously, and defines no method.
    applicable(KernelAbstractions.synchronize, backend) || return Returns(nothing)
    return () -> KernelAbstractions.synchronize(backend)
end

# `@kernel` defines a constructor, with the code in a sibling. Calling a plain function to find out would run it.
KA.is_kernel(::Kernel) = true
function KA.is_kernel(@nospecialize(f))
    f isa Function || return false
    return isdefined(parentmodule(f), Symbol(:gpu_, nameof(f))) && isdefined(parentmodule(f), Symbol(:_, nameof(f))) ||
           any(method -> endswith(string(method.file), joinpath("src", "macros.jl")) && method.nargs == 4, methods(f))
end

KA.body(kernel::Kernel, ::Backend) = kernel.f
KA.body(@nospecialize(constructor), backend::Backend) = constructor(backend).f

# A static work-group size is what applications use, and what `@localmem` with `@groupsize` needs.
function KA.instantiate(@nospecialize(constructor), backend::Backend, ndrange::Dims, group)
    return group === nothing ? constructor(backend) : constructor(backend, group), (; ndrange)
end

KA.instantiate(kernel::Kernel, ::Backend, ndrange::Dims, group) = kernel, (; ndrange, workgroupsize=group)

# Defined inside the block, so that the code of the macros is kept too: a kernel given as source needs it.
KernelTuner.precompiling() do
    add! = @eval begin
        @kernel function add!(c, @Const(a), @Const(b), n, ::Val{ITEMS}=Val(1)) where {ITEMS}
            item = @index(Global)
            for i in (item-1)*ITEMS+1:min(item * ITEMS, n)
                @inbounds c[i] = a[i] + b[i]
            end
        end
        add!
    end
    Base.invokelatest(KernelTuner.rehearse_caller, add!, ones(Float32, 8))
    KernelTuner.precompile_calls()
end

end
