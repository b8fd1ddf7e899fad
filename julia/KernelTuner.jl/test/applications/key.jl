using KernelTuner: default_key_part, digest, key_part, parameters_from, problem_text, space_digest

# The expected strings are those of the core's own storage/database/key.py.
@testset "Julia spells a key as Python does" begin
    @test digest(["a\r\nb", "é"]) == "a051f087a4188eec"
    @test problem_text(key_part((zeros(Float32, 1024, 768), 5, true, 2.0, (1, :a), 1e-5, -Inf))) ==
          "float32[1024,768] 5 true 2.0 (1,a) 1e-05 -inf"
    parameters = parameters_from((block=[32, 64, 128], tile=["(1,2)", "(2,2)"], fast=[true, false], scale=[0.5, 1.0, 1e-5]))
    @test space_digest(parameters, ["block > 32"]) == space_digest(reverse(parameters), ["block > 32"]) == "cd753abba63f25d6"
end

@testset "the default key leaves out what changes from call to call" begin
    @test problem_text(default_key_part((zeros(3), 0.1, Float32, Val(2), (u=zeros(Int8, 2, 2), t=1)))) == "float64[3] Float32 2 (int8[2,2])"
    @test_throws "key holds a Dict" key_part((Dict(),))
end
