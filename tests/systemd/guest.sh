#!/bin/bash
# Boot this machine's own systemd in QEMU, and run a script there as root: guest.sh HEADWAY SCRIPT
#
# The guest has one emulated CPU and no network. It sees this machine's files read-only, and its
# changes to them stay in its memory. A kernel and busybox are unpacked into .guest, not installed.
set -euo pipefail
headway=$(realpath -s "$1") script=$(realpath "$2")
mkdir -p .guest && cd .guest

if [[ ! -d unpacked ]]; then
    kernel=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2 }')
    apt-get download -qq "$kernel" busybox-static
    for package in *.deb; do dpkg -x "$package" unpacked; done
fi

modules=(virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci)
modules+=(netfs fscache 9pnet 9pnet_virtio 9p overlay)
rm -rf initial && mkdir -p initial/{host,changes,new}
cp "$(find unpacked -name busybox -type f -path '*bin*')" initial/
for name in "${modules[@]}"; do find unpacked -name "$name.ko" -exec cp {} initial/ ';'; done
cat >initial/check.service <<END
[Unit]
Wants=dbus.service systemd-logind.service
After=dbus.service systemd-logind.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
Type=oneshot
ExecStart=/bin/bash $script $headway
StandardOutput=tty
TTYPath=/dev/ttyS0
END
cat >initial/init <<END
#!/busybox sh
for name in ${modules[*]}; do /busybox insmod /\$name.ko; done
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
/busybox mount -t tmpfs none /changes
/busybox mkdir /changes/upper /changes/work
/busybox mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work none /new
/busybox rm -rf /new/.dockerenv /new/etc/fstab /new/etc/systemd/system/*.wants
/busybox cp /check.service /new/etc/systemd/system/
exec /busybox switch_root /new /lib/systemd/systemd
END
chmod +x initial/init
(cd initial && find . | cpio --quiet -o -H newc) >initial.cpio

options="console=ttyS0 quiet panic=-1 systemd.unit=check.service systemd.show_status=no"
options+=" systemd.firstboot=off systemd.default_timeout_start_sec=600"
options+=" systemd.mask=systemd-tmpfiles-setup.service" # which would empty /tmp
timeout 1800 qemu-system-x86_64 -accel tcg -smp 1 -m 2G -nic none -no-reboot \
    -display none -monitor none -serial stdio \
    -kernel unpacked/boot/vmlinuz-* -initrd initial.cpio -append "$options" \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    </dev/null | tee console.log
grep -q '^every check has passed' console.log
