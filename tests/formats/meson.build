executable('to-ctf2', 'to_ctf2.c', dependencies: transport_dep)
