using KernelTuner: default_key_part, key_part, problem_text

@testset "the default key leaves out what changes from call to call" begin
    @test problem_text(default_key_part((zeros(3), 0.1, Float32, Val(2), (u=zeros(Int8, 2, 2), t=1)))) == "float64[3] Float32 2 (int8[2,2])"
    @test_throws "key holds a Dict" key_part((Dict(),))
end
