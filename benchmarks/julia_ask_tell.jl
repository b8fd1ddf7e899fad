# The median microseconds of one ask and one tell, through the calls that users make.
#
#     julia --project=julia/KernelTuner.jl benchmarks/julia_ask_tell.jl CONNECTION_FILE COUNT
using KernelTuner

function microseconds(session)
    start = time_ns()
    trial = ask(session)
    tell(session, trial, 1.0 + trial.number % 7)
    return (time_ns() - start) / 1e3
end

ENV["KTUNE_BRIDGE"], count = ARGS[1], parse(Int, ARGS[2])
session = KernelTuner.Session((x=1:400, y=1:400); strategy="random_sample", stop=Stop.Trials(160_000), seed=1)
foreach(_ -> microseconds(session), 1:1000)
println(sort!([microseconds(session) for _ in 1:count])[cld(count, 2)])
