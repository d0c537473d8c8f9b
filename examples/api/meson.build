# Programs that use the native API. Outside this tree: cc NAME.c $(pkg-config --cflags --libs weft)
api_program = {
  'include_directories': include_directories('../../include'),
  'link_with': libweft,
}

api_example_names = [
  'bounded_fan_out',
  'cancel_with_timeout',
  'deep_recursion',
  'drop_when_full',
  'fan_out',
  'fan_out_semaphore',
  'hog_and_timer',
  'tree_generator',
  'wait_for_result',
  'worker_pool',
]
api_examples = []
foreach name : api_example_names
  api_examples += executable(name, name + '.c', kwargs: api_program)
endforeach

libcurl = dependency('libcurl', required: get_option('tests'))
if libcurl.found()
  api_examples += executable('curl_server', 'curl_server.c', dependencies: libcurl,
    kwargs: api_program)
endif
