# Installs the bundle beside this script for one user. `install.ps1 -Remove` uninstalls it.
[CmdletBinding()]
param([switch]$Remove)
$ErrorActionPreference = 'Stop'

$target = Join-Path $env:LOCALAPPDATA 'Programs\Orchestrator'

function Set-PathEntry([bool]$enabled) {
    # Through the registry, so that entries such as %USERPROFILE%\bin stay unexpanded.
    $old = (Get-Item 'HKCU:\Environment').GetValue('Path', '', 'DoNotExpandEnvironmentNames')
    $entries = @($old -split ';' | Where-Object { $_ -and $_ -ne $target })
    if ($enabled) { $entries += $target }
    Set-ItemProperty 'HKCU:\Environment' -Name Path -Value ($entries -join ';') -Type ExpandString
    # Any change made this way tells Explorer to read the environment again.
    [Environment]::SetEnvironmentVariable('ORCHESTRATOR_INSTALLER', '1', 'User')
    [Environment]::SetEnvironmentVariable('ORCHESTRATOR_INSTALLER', [NullString]::Value, 'User')
}

function Remove-Bundle {
    if (-not (Test-Path -LiteralPath $target)) { return }
    if (-not (Test-Path -LiteralPath "$target\_internal")) { throw "$target is not an Orchestrator bundle. Move it away first." }
    if (Get-Process orchestrator -ErrorAction SilentlyContinue) { throw 'Orchestrator is running. Close it first.' }
    Remove-Item -LiteralPath $target -Recurse -Force
}

if ($Remove) {
    Remove-Bundle
    Set-PathEntry $false
    'Removed. Your settings and sessions are still in ~\.minillm.'
    return
}

if (-not (Test-Path -LiteralPath "$PSScriptRoot\_internal")) {
    throw "There is no bundle in $PSScriptRoot. Run the install.ps1 that is inside one."
}
& "$PSScriptRoot\orchestrator.exe" --version
if ($LASTEXITCODE) { throw 'This bundle does not run here, so nothing was changed.' }
if ($PSScriptRoot -ne $target) {
    Remove-Bundle
    New-Item -ItemType Directory -Force (Split-Path $target) | Out-Null
    Copy-Item -LiteralPath $PSScriptRoot -Destination $target -Recurse
}
Set-PathEntry $true
"Installed. Open a new terminal to use it. To remove it: $target\install.ps1 -Remove"
