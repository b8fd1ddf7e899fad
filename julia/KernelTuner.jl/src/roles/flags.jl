"""
What [`tune_flags`](@ref) gives back.

- `flags`: the winner's, without those that do not matter. They are the baseline's unless it `improved`.
- `command`: a shell command that builds the program with them.
- `speedup`, `speedup_interval`: the gain over the baseline, and its 95% confidence interval.
- `rejected`: the compiler's message for each flag that it refused.
- `result`: the trials, as a [`Result`](@ref).
"""
struct FlagsResult
    flags::Vector{String}
    command::String
    improved::Bool
    speedup::Float64
    speedup_interval::Tuple{Float64,Float64}
    rejected::Dict{String,String}
    result::Result
end

"""
    tune_flags(settings; options...) -> FlagsResult

Tune the compiler flags of a whole program, as `ktune flags` does. `settings` is the path of a settings
file, or its contents as a `NamedTuple` or dictionary. The options are `quiet`, `verbose`, and any
setting, which then overrides the file's.

```julia
tuned = tune_flags("settings.json"; duration = 60)
tuned.command
```
"""
function tune_flags(@nospecialize(settings::Union{AbstractString,NamedTuple,AbstractDict}); options...)
    run = run_without_device()
    fields = content("settings" => plain_data(settings), "options" => plain_data(keywords(options)), "columns" => terminal_columns())
    reply = consult("tune_flags", fields, run)
    records, env = results_of(run.device, reply)
    result = Result(records, env, Vector{String}(reply["parameters"]), reply["objective"])
    return FlagsResult(reply["flags"], reply["command"], reply["improved"], reply["speedup"],
        (reply["speedup_interval"]...,), reply["rejected"], result)
end

Base.show(io::IO, tuned::FlagsResult) = print(io, "FlagsResult(", repr(join(tuned.flags, " ")), ")")

function Base.show(io::IO, ::MIME"text/plain", tuned::FlagsResult)
    speedup, low, high = round.((tuned.speedup, tuned.speedup_interval...); digits=2)
    print(io, length(tuned.result.table), " trials. ")
    println(io, tuned.improved ? "$speedup times as good as the baseline (95%: $low to $high)." : "No real gain over the baseline.")
    isempty(tuned.rejected) || println(io, "The compiler rejects: ", join(sort!(collect(keys(tuned.rejected))), " "))
    return print(io, tuned.command)
end
