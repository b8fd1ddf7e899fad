# What variants are checked against.

const MOST_FALLBACKS = 32

"A variant that is taken to be right, and what it made of one call's data."
struct Reference
    copies::Copies
    configured::Configured
    "For each argument, its contents afterwards, or `nothing` if it is not checked."
    expected::Vector{Any}
    is_idle::Bool
end

function Reference(site::Site, @nospecialize(call::Call))
    is_checked = checked(call, get(site.options, "scratch", ()))
    copies = Copies(site, site.mode === :online ? snapshot(call) : call)
    configured = reference_variant(copies)
    expected = Any[is_checked[i] ? deepcopy(contents(copies.held[i])) : nothing for i in eachindex(is_checked)]
    return Reference(copies, configured, expected, is_idle(copies, is_checked))
end

"An online search outlives the call, after which the application changes its arrays."
function snapshot(@nospecialize(call::Call))
    shared = IdDict{Any,Any}()
    arguments = Any[is_immutable(value) ? value : get!(() -> deepcopy(value), shared, value) for value in as_list(call.arguments)]
    return Call(call.kernel, call.ndrange, (arguments...,))
end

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
