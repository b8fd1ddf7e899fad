@testset "a program's flags" begin
    cd(mktempdir()) do
        write("answer.c", "#include <stdio.h>\nint main(void) { puts(\"42\"); }\n")
        settings = (make_cmd="gcc", source="answer.c", executable="answer", flags=(gcc=(flags=["-O2", "-fno-such-flag"],),))
        tuned = tune_flags(settings; max_trials=2, quiet=true)
        @test collect(keys(tuned.rejected)) == ["-fno-such-flag"]
        @test keys(tuned.result.configuration) == (Symbol("-O2"),)
        @test tuned.speedup_interval[1] <= tuned.speedup <= tuned.speedup_interval[2]
        run(`sh -c $(tuned.command)`)
        @test readchomp(`./answer`) == "42"
        @test endswith(repr("text/plain", tuned), tuned.command)
        @test occursin("absent.json", message_of(() -> tune_flags("absent.json"), KernelTuner.ProblemError))
    end
end
