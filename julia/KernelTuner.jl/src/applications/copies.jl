# Launching a variant on guarded copies of a call's arguments, so that a bad one cannot touch the real ones.

const MOST_FALLBACKS = 32

struct Copies
    site::Site
    call::Call
    "For each argument, its copy on the device, or `nothing` if no kernel can change it."
    held::Vector{Any}
end

"They are restored from the call's own arrays, which must not change while variants are launched."
function Copies(site::Site, @nospecialize(call::Call))
    shared = IdDict{Any,Any}()
    copy_of(value) = is_immutable(value) ? nothing : get!(() -> hold(site.platform, value, length(shared)), shared, value)
    return Copies(site, call, Any[copy_of(value) for value in as_list(call.arguments)])
end

"Launch on the call's data, and give the milliseconds. Throws `VariantFailure`."
function launch_on(copies::Copies, @nospecialize(configured::Configured))
    (; site, call, held) = copies
    time = try
        foreach(buffer -> buffer === nothing || restore!(buffer), held)
        arguments = Any[buffer === nothing ? call.arguments[i] : buffer.array for (i, buffer) in enumerate(held)]
        Base.invokelatest(Timed(configured, (Call(call.kernel, call.ndrange, (arguments...,)),), (;), synchronizer(site.platform)))
    catch error
        is_interrupt(error) && throw(InterruptException())
        throw(variant_failure(site.platform, error, catch_backtrace()))
    end
    return time::Float64
end

"The first launch, which compiles and so is no sample."
function warm_up(copies::Copies, @nospecialize(configured::Configured))
    launch_on(copies, configured)
    for (position, buffer) in enumerate(copies.held)
        overrun = buffer === nothing ? nothing : inspect(buffer)["overrun"]
        overrun === nothing && continue
        throw(VariantFailure("correctness", "Argument $position was written out of bounds, at index $(overrun + 1).", false))
    end
end

"An item for each argument, from `values`, with `nothing` where there is nothing to check."
function checked(copies::Copies, values::Vector{Any}, @nospecialize(scratch))
    scratch, arguments = as_list(scratch isa Tuple ? scratch : (scratch,)), as_list(copies.call.arguments)
    for item in scratch
        any(argument -> argument === item, arguments) ||
            throw(ProblemError("scratch holds $(summary(item)), which is not an argument of this call."))
    end
    is_checked(i) = copies.held[i] !== nothing && !any(item -> item === arguments[i], scratch)
    return Any[is_checked(i) ? values[i] : nothing for i in eachindex(arguments)]
end

outputs(copies::Copies) = Any[buffer === nothing ? nothing : contents(buffer) for buffer in copies.held]

"Throws `VariantFailure` unless the last launch left what is `expected`."
function check(copies::Copies, expected::Vector{Any})
    options = copies.site.options
    for (position, buffer) in enumerate(copies.held)
        (buffer === nothing || expected[position] === nothing) && continue
        tolerance = Tolerance((bound(get(options, name, nothing), position) for name in ("atol", "rtol"))...)
        found = mismatch(contents(buffer), on_host(expected[position]), tolerance, typemax(Int), false)
        found === nothing && continue
        throw(VariantFailure("correctness", "Argument $position is wrong at index [$(join(found["index"] .+ 1, ", "))]: expected " *
                                            "$(found["expected"]), got $(found["actual"]). $(found["differing"]) of " *
                                            "$(found["compared"]) elements differ.", false))
    end
end

bound(@nospecialize(given), position::Int) = Float64(something(given isa Union{Tuple,AbstractVector} ? given[position] : given, NaN))

"The configuration that others are checked against: the default, or else the first that runs and gives the `answer`."
function reference_variant(copies::Copies)
    (; site, call) = copies
    expected, candidates = given_answer(copies), fallbacks(site, MOST_FALLBACKS)
    for configuration in candidates
        configured = configure(site, call, configuration)
        try
            warm_up(copies, configured)
            check(copies, expected)
            return configured
        catch error
            error isa VariantFailure || rethrow()
            # From inside the catch, so that Julia shows the kernel's own exception and backtrace as the cause.
            configuration === candidates[end] && throw(TuningError("$(site.name) fails with $configuration: $(error.message)\n" *
                "There is no configuration to check the others against. Give one that works in default=."))
        end
    end
end

function given_answer(copies::Copies)
    (; site, call, held) = copies
    answer = get(site.options, "answer", ntuple(Returns(nothing), length(held)))
    answer isa Function && (answer = computed(answer, site.run, as_list(call.arguments)))
    if !(answer isa Union{Tuple,AbstractVector}) || eltype(answer) <: Number || length(answer) != length(held)
        throw(ProblemError("answer is $(summary(answer)). Give an item for each of the $(length(held)) arguments, " *
                           "and `nothing` for those that need no check."))
    end
    return as_list(answer)
end
