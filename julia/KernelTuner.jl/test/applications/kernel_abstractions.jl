if needs("KernelAbstractions", "JLArrays")
    include(joinpath("ka", "in_place.jl"))
end
