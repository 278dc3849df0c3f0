# Copied beside the built programs too, so that a build tree works wherever it is moved.
foreach name : [
  'host-template.txt',
]
  configure_file(input: name, output: name, copy: true)
  install_data(name, install_dir: 'share' / 'redil')
endforeach
