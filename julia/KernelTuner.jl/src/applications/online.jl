# Online tuning. A call that explores tries one variant on copies, has a known good one do the real work,
# and compares the two.

const ONLINE_SAMPLES = 3
const DUEL_ROUNDS = 5
const CHALLENGE_MARGIN = 1.05
const CLEAR_LOSS = 1.5

mutable struct OnlineSearch
    const session::Session
    const reference::Reference
    const share::Float64
    const started::UInt64
    const lock::ReentrantLock
    "In nanoseconds."
    explored::UInt64
    "The variant that does the real work."
    leader::Configured
    leader_time::Float64
    "The trial that has been asked for and not yet told."
    trial::Union{Nothing,Trial}
    "Whether its variant has been right once, and looked fast."
    is_duel::Bool
end

function OnlineSearch(session::Session, site::Site, reference::Reference, started::UInt64)
    leader, share = reference.configured, get(site.options, "share", 1)
    time = middle(Float64[launch_on(reference.copies, reference.configured) for _ in 1:ONLINE_SAMPLES])
    return OnlineSearch(session, reference, share, started, ReentrantLock(), time_ns() - started, leader, time, nothing, false)
end

function online_options(site::Site, reference::Reference, near::Vector{Any})
    options = get(site.options, "isolate", false) ? content("restrictions" => screened(site, reference, near)) : search_options(site, near)
    options["name"], options["device"] = site.name, device_name(site.platform)
    return options
end

"A restriction to the configurations that have passed in a worker, where a crash or a hang costs nothing."
function screened(site::Site, reference::Reference, near::Vector{Any})
    records = sweep(site, reference.copies.call, reference.expected, near, "iterations" => 1)["results"]
    passed = Set{Any}(native_configuration(site.run, record) for record in records if record["status"] == "correct")
    names = parameter_names(site.run)
    return record -> named_tuple(names, Any[record[name] for name in names]) in passed
end

may_explore(search::OnlineSearch) = search.explored <= search.share * (time_ns() - search.started)

"Try one variant, and call `work` once. False, with nothing done, when the search is over."
function explore!(@nospecialize(work), search::OnlineSearch, site::Site, @nospecialize(call::Call), @nospecialize(scratch))
    started = time_ns()
    search.trial === nothing && (search.trial = ask(search.session))
    search.trial === nothing && return false
    copies, is_checked, configured = Copies(site, call), checked(call, scratch), nothing
    # These arrays, once the real work is done.
    expected = Any[is_checked[i] ? call.arguments[i] : nothing for i in eachindex(is_checked)]
    outcome = or_failure() do
        configured = configure(site, call, search.trial.configuration)
        warm_up(copies, configured)
        if is_idle(copies, is_checked)
            # As when a loop computes the same output again. The first call's data can tell more.
            warm_up(search.reference.copies, configured)
            check(search.reference.copies, search.reference.expected)
        end
        search.is_duel ? duel!(search, copies, configured) : sample(search, copies, configured)
    end
    search.explored += time_ns() - started
    work()
    synchronizer(site.platform)()
    started = time_ns()
    if !(outcome isa VariantFailure)
        outcome = something(or_failure(() -> check(copies, expected)), outcome)
    end
    judge!(search, configured, outcome)
    search.explored += time_ns() - started
    return true
end

function or_failure(@nospecialize(f))
    try
        return f()
    catch error
        error isa VariantFailure && return error
        # The reference variant has bound, so a value that does not fit its slot is this variant's own fault.
        error isa Union{ProblemError,InexactError} ? VariantFailure("compile", explain(error), false) : rethrow()
    end
end

function sample(search::OnlineSearch, copies::Copies, @nospecialize(configured::Configured))
    times = [launch_on(copies, configured) for _ in 1:2]
    while length(times) < ONLINE_SAMPLES && minimum(times) < CLEAR_LOSS * search.leader_time
        push!(times, launch_on(copies, configured))
    end
    return times
end

"Time both in turn on the same data, since the leader's own time may be long out of date. The challenger goes last."
function duel!(search::OnlineSearch, copies::Copies, @nospecialize(configured::Configured))
    rounds = [(launch_on(copies, search.leader), launch_on(copies, configured)) for _ in 1:DUEL_ROUNDS]
    search.leader_time = middle(first.(rounds))
    return last.(rounds)
end

"A variant does real work only after it has been right on the data of two calls, and has won a duel."
function judge!(search::OnlineSearch, @nospecialize(configured), outcome::Union{Vector{Float64},VariantFailure})
    trial, was_duel = search.trial, search.is_duel
    search.trial, search.is_duel = nothing, false
    outcome isa VariantFailure && return tell(search.session, trial; outcome.status, outcome.message)
    if isequal(trial.configuration, search.leader.configuration) || (was_duel && middle(outcome) < search.leader_time)
        search.leader, search.leader_time = configured, middle(outcome)
    elseif !was_duel && minimum(outcome) < CHALLENGE_MARGIN * search.leader_time
        search.trial, search.is_duel = trial, true
        return nothing
    end
    return tell(search.session, trial, outcome)
end
