# The configuration that one `@autotune` has for one key: looked up, tuned, or still being searched for.

mutable struct Choice
    const site::Site
    const key::Content
    "The world in which the key was last found to hold. A later one may have redefined the kernel."
    @atomic world::UInt
    @atomic configured::Configured
    @atomic search::Union{Nothing,OnlineSearch}
    "While the data has been too plain to tune on, the number of calls so far. Otherwise 0."
    @atomic idle_calls::Int
    origin::Symbol
    result::Union{Nothing,Result}
end

const CHOICES = IdDict{Any,Choice}()
const CHOICES_LOCK = ReentrantLock()
"Held while a choice is made, so that tasks that miss together tune once."
const CHOOSING_LOCK = ReentrantLock()

find_choice(@nospecialize(id)) = @lock CHOICES_LOCK get(CHOICES, id, nothing)

"""
    KernelTuner.choices() -> Vector{NamedTuple}

What each `@autotune` runs now: a row for each key, with the kernel's `name`, the `problem`, its
`configuration`, and that configuration's `origin`, which is `:tuned`, `:database`, `:default` or
`:exploring`. `result` is the [`Result`](@ref) of a search in this process, or `nothing`.
"""
function choices()
    made = @lock CHOICES_LOCK collect(values(CHOICES))
    rows = NamedTuple[]
    for choice in made[sortperm(String["$(choice.site.name) $(choice.key["problem"])" for choice in made])]
        cells = Any[choice.site.name, choice.key["problem"], choice.configured.configuration, choice.origin, choice.result]
        push!(rows, named_tuple(["name", "problem", "configuration", "origin", "result"], cells))
    end
    return rows
end

"A call that has no settled choice, or whose kernel may have changed."
function launch_unsettled(@nospecialize(id), name::String, @nospecialize(call::Call), @nospecialize(space), @nospecialize(options))
    choice = find_choice(id)
    is_new = false
    if choice === nothing || choice.world != Base.get_world_counter()
        given = filter!(entry -> entry.second !== nothing, Content(named(options, "The options")))
        previous, choice = choice, @lock CHOOSING_LOCK current_choice(id, Site(name, call, space, given), call)
        choice === nothing && return nothing
        is_new = choice !== previous
    end
    search = choice.search
    if search === nothing || is_new || !may_explore(search) || !trylock(search.lock)
        return Base.invokelatest(choice.configured, call)
    end
    try
        Base.invokelatest(launch_exploring, choice, call, something(get(options, :scratch, nothing), ()))
    finally
        unlock(search.lock)
    end
    return nothing
end

"`nothing` if the call has no work."
function current_choice(@nospecialize(id), site::Site, @nospecialize(call::Call))
    check_ndrange(site, call.ndrange)
    is_empty(site, call) && return nothing
    choice, key = find_choice(id), Base.invokelatest(database_key, site, id.key)
    is_same = choice !== nothing && choice.key == key && choice.site.mode === site.mode && is_same_kernel(choice.site.kernel, site.kernel)
    if !is_same || choice.idle_calls > 0
        choice === nothing || choice.search === nothing || end_search!(choice; finished=false)
        choice = Base.invokelatest(choose, site, key, call, is_same ? choice.idle_calls : 0)
        # The choice lives as long as the process, and must not keep the application's arrays.
        foreach(name -> delete!(site.options, name), ("answer", "scratch"))
        @lock CHOICES_LOCK CHOICES[id] = choice
    end
    @atomic choice.world = Base.get_world_counter()
    return choice
end

"A source that is evaluated again defines another function, even if its code is the same."
is_same_kernel(@nospecialize(a), @nospecialize(b)) = typeof(a) === typeof(b)

function choose(site::Site, key::Content, @nospecialize(call::Call), idle_calls::Int)
    started = time_ns()
    haskey(site.options, "default") && default_of(site)  # A mistake in it must not wait for a miss.
    found, near = try
        Base.invokelatest(look_up, site, key)
    catch error
        error isa TuningError && site.mode !== :tune || rethrow()
        first_choice = site.mode === :never ? configure(site, call, only(fallbacks(site, 1))) : Reference(site, call).configured
        return untuned(site, key, first_choice, error)
    end
    found === nothing || return settled(site, key, configure(site, call, found), :database)
    site.mode === :never && return settled(site, key, configure(site, call, only(fallbacks(site, 1))), :default)
    return Base.invokelatest(choose_by_search, site, key, call, near, started, idle_calls)
end

settled(site::Site, key::Content, @nospecialize(configured::Configured), origin::Symbol, result=nothing) =
    Choice(site, key, 0, configured, nothing, 0, origin, result)

"An application that did not ask to wait for a search runs without a core."
function untuned(site::Site, key::Content, @nospecialize(configured::Configured), error::TuningError)
    @warn "$(site.name) runs with $(configured.configuration), untuned. $(error.message)"
    return settled(site, key, configured, :default)
end

function choose_by_search(site::Site, key::Content, @nospecialize(call::Call), near::Vector{Any}, started::UInt64, idle_calls::Int)
    has_answer = haskey(site.options, "answer")
    has_answer && site.mode === :tune && return choose_offline(site, key, call, site.options["answer"], near)
    reference = Reference(site, call)
    if reference.is_idle && !has_answer
        idle_calls == 0 && @warn "$(site.name) changes no array on this call's data, so a wrong variant would pass. It runs with " *
                                 "$(reference.configured.configuration) until a call brings other data. To tune now, give answer=."
        return Choice(site, key, 0, reference.configured, nothing, max(1, idle_calls), :default, nothing)
    end
    site.mode === :tune && return choose_offline(site, key, call, reference.expected, near)
    options = online_options(site, reference, near)
    session = try
        open_session(site.run.parameters, options)
    catch error
        error isa TuningError || rethrow()
        return untuned(site, key, reference.configured, error)
    end
    return Choice(site, key, 0, reference.configured, OnlineSearch(session, site, reference, started), 0, :exploring, nothing)
end

function choose_offline(site::Site, key::Content, @nospecialize(call::Call), @nospecialize(answer), near::Vector{Any})
    reply = sweep(site, call, answer, near)
    result = result_from(site.run, reply, "time")
    remember(site, key, result.configuration, result.best.time, reply["results"])
    return settled(site, key, configure(site, call, result.configuration), :tuned, result)
end

"Count a call whose choice waits for other data. Calls 2, 4, 8 and so on look again."
function is_due!(choice::Choice)
    ispow2(@atomic choice.idle_calls += 1) || return false
    @atomic choice.world = UInt(0)
    return true
end

"The application's work is done even if the core has gone."
function launch_exploring(choice::Choice, @nospecialize(call::Call), @nospecialize(scratch))
    search, done = choice.search, Ref(false)
    work() = (done[] = true; Base.invokelatest(choice.configured, call))
    try
        if search !== nothing
            is_going = explore!(work, search, choice.site, call, scratch)
            @atomic choice.configured = search.leader
            is_going || end_search!(choice; finished=true)
        end
    catch error
        error isa TuningError || rethrow()
        @atomic choice.search = nothing
        choice.origin = :tuned
        @warn "The search for $(choice.site.name) ends here, with $(choice.configured.configuration). $(error.message)"
    end
    done[] || work()
    return nothing
end

function end_search!(choice::Choice; finished::Bool)
    search, site = @atomicswap(choice.search = nothing), choice.site
    choice.origin = :tuned
    reply = leave(search.session)
    finished || return nothing
    winner = search.leader.configuration
    # The duels decide, not the samples that were taken at different times.
    at = findfirst(record -> isequal(native_configuration(site.run, record), winner), reply["results"])
    at === nothing || (reply["env"]["best_config"] = reply["results"][at])
    choice.result = result_from(site.run, reply, "time")
    remember(site, choice.key, winner, search.leader_time, reply["results"])
    get(site.options, "quiet", false) ||
        println("Tuned $(site.name) in $(length(reply["results"])) trials: $(assignments(keys(winner), winner))")
    return nothing
end
