foreach name, reasons : {
  'class_ends': 'security,inherited,process',
  'class_keeps_state': 'security,priority,affinity,namespace,inherited,process',
  'crowd_after_setup': 'security,priority,affinity,inherited,process',
  'crowd_after_spawn': 'process',
  'crowd_sets_itself': 'security,priority,affinity,namespace,process,shared_lock',
}
  test(name, compat_runner,
    args: [runtimes, executable(name, name + '.c', kwargs: compat_case), '--promotes=' + reasons],
    suite: 'compat',
    timeout: 0)
endforeach

# These leave the number of carriers to weft.
foreach name : ['cpus_added', 'carriers_follow']
  program = executable(name, name + '.c', kwargs: compat_case)
  test(name + '-native', program, suite: 'compat', timeout: 60)
  foreach io : ['uring', 'epoll']
    test(name + '-' + io, find_program('env'),
      args: ['WEFT_REQUIRE=1', 'WEFT_POLICY=virtual', 'WEFT_IO=' + io,
        'LD_PRELOAD=' + libweft.full_path(), program],
      depends: libweft, suite: 'compat', timeout: 60)
  endforeach
endforeach
