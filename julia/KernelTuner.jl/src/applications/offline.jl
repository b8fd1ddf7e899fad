# A whole search before the call goes on, by the core's evaluator, as in `tune_kernel`.

const SEARCH_OPTIONS = ("restrictions", "strategy", "strategy_options", "stop", "seed")

function search_options(site::Site, near::Vector{Any})
    options = Content(name => site.options[name] for name in SEARCH_OPTIONS if haskey(site.options, name))
    if haskey(site.options, "default")
        # So that a search with a budget cannot end with something slower.
        given = Content(named(get(options, "strategy_options", ()), "strategy_options"))
        options["strategy_options"] = merge!(content("x0" => default_of(site)), given)
    end
    isempty(near) || (options["warm_start"] = near)
    return options
end

"The core's reply to `tune`. `extra` adds to the site's options."
function sweep(site::Site, @nospecialize(call::Call), @nospecialize(answer), near::Vector{Any}, @nospecialize(extra::Pair...))
    options = merge!(search_options(site, near), content(extra...))
    for name in ("atol", "rtol", "quiet", "isolate", "timeout")
        haskey(site.options, name) && get!(options, name, site.options[name])
    end
    options["block_size_names"] = get(site.options, "workgroupsize", nothing)
    options["answer"] = answer
    isolated = get(options, "isolate", false)
    if isolated || site.platform.backend === nothing
        options["compiler_options"] = [platform_option(site.platform)]
    else
        options["backend"] = site.platform.backend
    end
    space = Any[parameter.name => parameter.values for parameter in site.run.parameters]
    size = something(call.ndrange, 1)
    return request("tune", isolated ? site.source : site.kernel, size, call.arguments, space, options)[2]
end

function platform_option(platform::Platform)
    platform.on_host && return "CPU"
    at = findfirst(vendor -> vendor.backend === nameof(typeof(platform.backend)), VENDORS)
    at === nothing && throw(ProblemError("A worker cannot open the backend $(label(platform.backend)). Leave out isolate=true."))
    return VENDORS[at].option
end
