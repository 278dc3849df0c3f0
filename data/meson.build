# Copied beside the built programs too, so that a build tree works wherever it is moved.
foreach name : [
  'held-paths.txt',
  'host-template.txt',
]
  configure_file(input: name, output: name, copy: true)
  install_data(name, install_dir: 'share' / 'redil')
endforeach

apparmor_profile = files('../packaging/apparmor/redil')
configure_file(input: apparmor_profile, output: 'apparmor-profile', copy: true)
install_data(apparmor_profile, rename: 'apparmor-profile', install_dir: 'share' / 'redil')
