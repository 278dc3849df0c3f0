fs = import('fs')

# Copied beside the built programs too, so that a build tree works wherever it is moved.
foreach name : [
  'held-paths.txt',
  'host-template.txt',
]
  fs.copyfile(name)
  install_data(name, install_dir: 'share' / 'redil')
endforeach

apparmor_profile = files('../packaging/apparmor/redil')
fs.copyfile(apparmor_profile[0], 'apparmor-profile')
install_data(apparmor_profile, rename: 'apparmor-profile', install_dir: 'share' / 'redil')
