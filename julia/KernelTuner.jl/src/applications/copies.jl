# Launching a variant on guarded copies of a call's arguments, so that a bad one cannot touch the real ones.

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

"For each argument, whether variants must agree on it."
function checked(@nospecialize(call::Call), @nospecialize(scratch))
    scratch, arguments = as_list(scratch isa Tuple ? scratch : (scratch,)), as_list(call.arguments)
    for item in scratch
        any(argument -> argument === item, arguments) ||
            throw(ProblemError("scratch holds $(summary(item)), which is not an argument of this call."))
    end
    return Bool[!is_immutable(argument) && !any(item -> item === argument, scratch) for argument in arguments]
end

"Whether the last launch changed none of the checked arguments. On such data a variant that does nothing looks right."
function is_idle(copies::Copies, is_checked::Vector{Bool})
    return any(is_checked) && !any(i -> is_checked[i] && inspect(copies.held[i])["changed"]::Bool, eachindex(is_checked))
end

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
