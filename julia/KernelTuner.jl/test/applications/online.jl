const LAUNCHED = Symbol[]
const SPACE = (WAY=[:throws, :slow, :wrong, :overruns, :right_once, :fast],)

function step!(x, work, amount, ::Val{WAY}) where {WAY}
    push!(LAUNCHED, WAY)
    work .= length(LAUNCHED)
    x .+= amount
    WAY === :throws && error("halfway")
    WAY === :overruns && unsafe_store!(pointer(x), 1.0, length(x) + 1)
    WAY === :wrong && (x[1] = -1)
    WAY === :right_once && count(==(WAY), LAUNCHED) > 4 && (x[1] = -1)
    return WAY === :slow && Libc.systemsleep(0.02)
end

function step(x, work, amount; database=false, share=nothing)
    return @autotune SPACE mode=:online database share scratch=work quiet=true step!(x, work, amount)
end

choice() = only(KernelTuner.choices())
forget() = foreach(empty!, (KernelTuner.CHOICES, LAUNCHED))

@testset "every call is right, in place, whatever the variants do" begin
    forget()
    database, x = joinpath(mktempdir(), "tuning.sqlite"), zeros(4)
    for call in 1:12
        step(x, zeros(2), call; database)
        @test x == fill(sum(1:call), 4)
    end
    @test (choice().configuration, choice().origin) == ((WAY=:fast,), :tuned)
    @test [row.status for row in choice().result.table] == ["runtime", "correct", "correctness", "correctness", "correctness", "correct"]
    @test occursin("out of bounds, at index 5", choice().result.table[4].message)
    empty!(LAUNCHED)
    step(x, zeros(2), 1; database)
    @test LAUNCHED == [:fast]

    forget()
    step(x, zeros(2), 1; database)
    @test LAUNCHED == [:fast] && choice().origin == :database
end

@testset "a share caps the exploring" begin
    forget()
    x = zeros(4)
    step(x, zeros(2), 1; share=1e-6)
    empty!(LAUNCHED)
    foreach(_ -> step(x, zeros(2), 1; share=1e-6), 1:3)
    @test LAUNCHED == fill(:slow, 3) && x == fill(4, 4) && choice().origin == :exploring
    @test_throws "share is 10" step(zeros(5), zeros(2), 1; share=10)
end

@testset "the work goes on when the core dies" begin
    forget()
    x = zeros(4)
    step(x, zeros(2), 1)
    core = KernelTuner.CORE[].process
    kill(core, Base.SIGKILL)
    wait(core)
    @test_logs (:warn, r"ends here") foreach(_ -> step(x, zeros(2), 1), 1:3)
    @test x == fill(4, 4)
end

const DEADLY = """
function risky!(x, ::Val{WAY}) where {WAY}
    WAY === :dies && ccall(:_exit, Cvoid, (Cint,), 3)
    x .+= 1
end
"""

risky(x) = @autotune (WAY=[:safe, :dies],) source=DEADLY isolate=true mode=:online database=false quiet=true risky!(x)

@testset "a worker screens out a variant that would end the process" begin
    forget()
    x = zeros(4)
    foreach(_ -> risky(x), 1:5)
    @test x == fill(5, 4) && choice().origin == :tuned
    @test [row.WAY for row in choice().result.table] == [:safe]
end
